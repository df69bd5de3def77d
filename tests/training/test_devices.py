"""These tests find device mistakes without a GPU.

Meta tensors have no values: reading one on the host raises, just where CUDA would make the host
wait. `SameDevice` raises where CUDA would refuse a tensor that was left on the host.
"""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from osr_bench.backbones import classifiers
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.design import Anatomy
from osr_bench.core import registry
from osr_bench.dataset import Known, Part
from osr_bench.method import NetworkMethod, Task
from osr_bench.recipe import Recipe
from osr_bench.samples.image_batches import memory_format
from osr_bench.samples.rows import Rows
from osr_bench.training import building, hardware, loop, presets
from osr_bench.training.batches import Batches
from osr_bench.training.trainer import Trainer
from osr_bench_methods.aosr import risk

META = torch.device("meta")


class SameDevice(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor) and t.ndim]
        assert len({tensor.device for tensor in tensors}) <= 1, f"{function} mixes devices"
        return function(*args, **kwargs or {})


@pytest.fixture(autouse=True)
def meta_passes_for_a_gpu(monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda kind, *a, **k: autocast("cpu", *a, **k))
    for name in ("torch.optim.adam", "torch.optim.sgd"):
        monkeypatch.setattr(sys.modules[name], "_device_dtype_check_for_fused", lambda *_: None)
    monkeypatch.setattr(torch, "_fused_sgd_", lambda *a, **k: None)  # Fused SGD has no meta kernel.


def test_the_guard_catches_both_mistakes():
    with SameDevice():
        with pytest.raises(AssertionError, match="mixes devices"):
            torch.ones(2, device=META) + torch.ones(2)
        with pytest.raises(RuntimeError):
            torch.ones((), device=META).item()


@pytest.mark.parametrize("preset", ["fast", "strong", "paper"])
@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3)])
@pytest.mark.parametrize(
    "name", ["softmax", "crosr", "cgdl", "arpl", "cssr", "arpl-cs", "oe", "proser"]
)
def test_training_and_inference_stay_on_the_device_and_never_wait(name, shape, preset, monkeypatch):
    # CSSR distorts its images on the CPU, so the test leaves that step out.
    monkeypatch.setattr("osr_bench_methods.cssr.augmentation.distorted", lambda x: x)
    x, y = np.zeros((16, *shape), np.uint8), np.arange(16) % 2
    part = Part.of(x, y)
    task = Task(
        2, shape, preset, presets.default_recipe(preset, Known(("a", "b"), shape, part, part, True))
    )
    cls = registry.methods.load(name).cls
    method = cls(cls.Params(), task)
    has_own_network = isinstance(method, NetworkMethod)
    recipe = (method.recipe() if has_own_network else task.backbone).changed(batch_size=16)
    building.lend_backbone(method, None)
    with META:
        network = building.build_network(method, recipe)
    machine = hardware.Hardware(META)
    trainer = Trainer(
        network,
        method if has_own_network else classifiers.loss,
        Batches(x, y, recipe, 0, META, Rows.of(x)),
        machine,
    )
    with SameDevice():
        assert trainer.epoch(0, lambda steps: None).is_meta
        outputs = network.eval()(torch.zeros(4, shape[2], *shape[:2], device=META))
    assert all(output.is_meta and len(output) == 4 for output in outputs.values())


@pytest.mark.parametrize("probe_first", [False, True])
def test_a_users_network_behind_the_adapter_stays_on_the_device(nets, probe_first):
    x, y = np.zeros((8, 12, 10, 1), np.uint8), np.arange(8) % 2
    recipe = Recipe(input_size=8, crop=0.8, interpolation="bicubic", probe_first=probe_first)
    anatomy = Anatomy(outputs=2, width=24, heads=("fc",), linear=True)
    network = Adapter(
        nets.Small(),
        Task(2, x.shape[1:], "smoke", recipe),
        anatomy,
        order=() if probe_first else (1, 0),
    )
    batches, machine = Batches(x, y, recipe, 0, META), hardware.Hardware(META)
    trainer = Trainer(network, classifiers.loss, batches, machine)
    with SameDevice():
        assert trainer.epoch(0, lambda steps: None).is_meta
        assert network.eval()(torch.zeros(4, 1, 12, 10, device=META))["embeddings"].shape == (4, 24)


@pytest.mark.parametrize("hidden", [(), (8, 8)])
def test_aosrs_head_stays_on_the_device_and_never_waits(hidden):
    with META:
        sample = risk.Sample(
            torch.ones(90, 3), torch.ones(90).long(), torch.ones(270, 3), torch.ones(270)
        )
    layers = risk.new_layers([3, *hidden, 4], 0, META)
    with SameDevice():
        assert risk.minimise(
            sample, layers, risk.MU_EVERY + 1, full_batch=False, mu=None, beta=0.05
        ).is_meta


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
        assert hardware.device_named("auto").type == "cuda"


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
