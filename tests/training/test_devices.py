"""The harness chooses a device that torch can use, and lays out tensors as that device needs."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

from osr_bench.backbones import classifiers
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.samples.image_batches import memory_format
from osr_bench.training import devices, hardware, loop


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
@pytest.mark.parametrize("device", ["cuda", "cuda:0,cuda:1"])
def test_cuda_without_a_gpu_is_a_clear_error(cli, device):
    done = cli("run", "--method", "softmax", "--dataset", "moons", "--device", device, code=2)
    assert "sees no CUDA GPU" in done.stderr


CUDA_13_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


def pretend_gpus(monkeypatch, capability, built_for):
    answers = {"is_available": True, "device_count": 2, "get_device_name": "Tesla V100"}
    answers |= {"get_device_capability": capability, "get_arch_list": built_for}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_gpu_without_kernels_is_refused_before_any_run(device, cli, monkeypatch):
    pretend_gpus(monkeypatch, (7, 0), CUDA_13_ARCHITECTURES)
    done = cli("run", "--method", "softmax", "--dataset", "moons", "--device", device, code=2)
    assert "no kernels for the Tesla V100 (sm_70)" in done.stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("capability", "built_for", "works"),
    [
        ((8, 9), CUDA_13_ARCHITECTURES, True),
        ((13, 0), CUDA_13_ARCHITECTURES, True),
        ((12, 0), ["sm_80", "sm_90"], False),
        ((9, 0), ["sm_90a"], True),
        ((9, 4), ["gfx90a", "gfx942"], True),
    ],
)
def test_which_builds_run_on_which_gpus(capability, built_for, works, monkeypatch):
    pretend_gpus(monkeypatch, capability, built_for)
    with nullcontext() if works else pytest.raises(ValueError, match="no kernels"):
        assert devices.device_named("auto").type == "cuda"


@pytest.mark.parametrize("channels", [1, 3])
def test_on_an_apple_gpu_batchnorm_sees_contiguous_tensors_only(channels, monkeypatch):
    layout = memory_format(torch.device("mps"))
    for module in ("samples.image_batches", "training.trainer"):
        monkeypatch.setattr(f"osr_bench.{module}.memory_format", lambda device: layout)
    x = np.random.RandomState(0).randint(0, 256, (8, 32, 32, channels), np.uint8)
    y = np.arange(8) % 2
    seen, cpu = [], hardware.Hardware(torch.device("cpu"))
    for name in ("convnet", "airnet", "resnet18"):
        recipe = Recipe(network=name, widths=(4, 4), epochs=2, shift=1, scales=(0.5, 1))
        network = classifiers.build(Task(2, x.shape[1:], "smoke", recipe))
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.register_forward_pre_hook(lambda _, x: seen.append(x[0].is_contiguous()))
        loop.train(network, classifiers.loss, (x, y), recipe, 0, cpu)
    assert set(seen) == {True}


def test_workers_are_spread_over_the_visible_gpus_and_share_the_cores(monkeypatch, tmp_path):
    from osr_bench.executors import slots
    from osr_bench.pipeline.workspace import Workspace
    from osr_bench.planning import matrix

    pretend_gpus(monkeypatch, (9, 0), CUDA_13_ARCHITECTURES)
    monkeypatch.setenv("OMP_NUM_THREADS", "12")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    place = Workspace(data=tmp_path, cache=tmp_path, results=tmp_path)
    places = slots.workspaces(matrix.build(jobs=3).execution, place)
    assert [(p.device, p.threads) for p in places] == [("cuda:0", 4), ("cuda:1", 4), ("cuda:0", 4)]
    assert slots.environment(places[0])["CUDA_VISIBLE_DEVICES"] == "5,7"
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES=5,7"):
        slots.workspaces(matrix.build(device="cuda:5").execution, place)
