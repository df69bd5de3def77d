"""The speed benchmarks in `benchmarks` run at a small size."""

from types import SimpleNamespace

import pytest
import torch

from benchmarks import gpu, made_up, post_hoc, training
from osr_bench.dataset import Part
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork

pytestmark = pytest.mark.slow


def test_the_gpu_suites_run_without_any_data_set_here_on_a_cpu_at_a_small_size(
    monkeypatch, tmp_path
):
    full_recipe, small = made_up.recipe, {"widths": (16, 16, 16), "epochs": 4, "batch_size": 16}
    assert (full_recipe("fast").epochs, full_recipe("strong").epochs) == (12, 27)
    monkeypatch.setattr(made_up, "recipe", lambda preset: full_recipe(preset).changed(**small))
    monkeypatch.setattr(gpu, "SMALL_IMAGES", 400)
    monkeypatch.setattr(gpu, "LARGE_IMAGES", 1)
    hardware = Hardware(torch.device("cpu"))
    for backbone in gpu.backbones(hardware, tmp_path):
        assert float(backbone.detail.partition("%")[0]) > 80
    assert [min(figure.values) > 0 for figure in gpu.paths(hardware, tmp_path)] == [True] * 3


def test_the_post_hoc_suite_runs_on_a_built_in_network_at_a_small_size(monkeypatch, tmp_path):
    pytest.importorskip("pytorch_ood")
    hardware = Hardware(torch.device("cpu"))
    x, y = made_up.images(400)
    part = Part.of(x, y)
    data = SimpleNamespace(
        known=SimpleNamespace(test=part), unknown=lambda _: part, splits=lambda _: (part, part)
    )
    module = training.network_for(made_up.recipe("fast").changed(widths=(16, 16, 16)), x)
    network = FrozenNetwork(module, hardware, mirror_average=False)
    monkeypatch.setattr(post_hoc, "cifar10", lambda: data)
    monkeypatch.setattr(post_hoc, "cifar10_network", lambda scratch: network)
    monkeypatch.setattr(post_hoc, "TRAIN_SAMPLES", 400)
    monkeypatch.setattr(post_hoc, "TEST_SAMPLES", 40)
    assert len(list(post_hoc.post_hoc(hardware, tmp_path))) == 7
