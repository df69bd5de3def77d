import pytest
import torch

from benchmarks import gpu, made_up
from osr_bench.training.hardware import Hardware

pytestmark = pytest.mark.slow


def test_the_gpu_suites_run_without_any_data_set_here_on_a_cpu_at_a_small_size(
    monkeypatch, tmp_path
):
    usual, small = made_up.recipe, {"widths": (16, 16, 16), "epochs": 4, "batch_size": 16}
    assert (usual("fast").epochs, usual("strong").epochs) == (12, 27)
    monkeypatch.setattr(made_up, "recipe", lambda preset: usual(preset).changed(**small))
    monkeypatch.setattr(gpu, "SMALL_IMAGES", 400)
    monkeypatch.setattr(gpu, "LARGE_IMAGES", 1)
    where = Hardware(torch.device("cpu"))
    for backbone in gpu.backbones(where, tmp_path):
        assert float(backbone.detail.partition("%")[0]) > 80
    assert [min(figure.values) > 0 for figure in gpu.paths(where, tmp_path)] == [True] * 3
