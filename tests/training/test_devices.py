"""Device mistakes, found without a GPU.

Meta tensors have no values: reading one on the host raises, just where CUDA would make the host
wait. `SameDevice` raises where CUDA would refuse a tensor that was left on the host.
"""

import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from osr_bench import registry
from osr_bench.dataset import Known, Part
from osr_bench.method import NetworkMethod, Task
from osr_bench.runs import networks
from osr_bench.training import backbone, hardware, loop, presets
from osr_bench.training.batches import Batches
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
    monkeypatch.setattr(torch, "_fused_sgd_", lambda *a, **k: None)  # it has no meta kernel


def test_the_guard_catches_both_mistakes():
    with SameDevice():
        with pytest.raises(AssertionError, match="mixes devices"):
            torch.ones(2, device=META) + torch.ones(2)
        with pytest.raises(RuntimeError):
            torch.ones((), device=META).item()


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3)])
@pytest.mark.parametrize("name", ["softmax", "crosr", "cgdl", "arpl", "cssr"])
def test_training_and_inference_stay_on_the_device_and_never_wait(name, shape, preset):
    x, y = np.zeros((16, *shape), np.uint8), np.arange(16) % 2
    part = Part.of(x, y)
    task = Task(
        2, shape, preset, presets.default_recipe(preset, Known(("a", "b"), shape, part, part, True))
    )
    cls = registry.methods.load(name).cls
    method = cls(cls.Params(), task)
    own = isinstance(method, NetworkMethod)
    recipe = (method.recipe() if own else task.backbone).changed(batch_size=16)
    with META:
        network = networks.untrained(method, recipe)
    where = hardware.Hardware(META)
    trainer = loop.Trainer(
        network, method.loss if own else backbone.loss, Batches(x, y, recipe, 0, META), where
    )
    with SameDevice():
        assert trainer.epoch(0, lambda steps: None).is_meta
        outputs = network.eval()(torch.zeros(4, shape[2], *shape[:2], device=META))
    assert all(output.is_meta and len(output) == 4 for output in outputs.values())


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


def test_workers_are_spread_over_the_visible_gpus_and_share_the_cores(monkeypatch, tmp_path):
    from osr_bench.runs import matrix, slots
    from osr_bench.runs.job import Place

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "12")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    place = Place(data=tmp_path, cache=tmp_path, results=tmp_path)
    places = slots.places(matrix.build(jobs=3), place)
    assert [(p.device, p.threads) for p in places] == [("cuda:0", 4), ("cuda:1", 4), ("cuda:0", 4)]
    assert slots.environment(places[0])["CUDA_VISIBLE_DEVICES"] == "5,7"
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES=5,7"):
        slots.places(matrix.build(device="cuda:5"), place)
