"""Training on a GPU learns, resumes, and never makes the host wait within an epoch."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

from osr_bench.backbones import classifiers
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.design import Anatomy
from osr_bench.core import registry
from osr_bench.dataset import Known, Part
from osr_bench.method import NetworkMethod, Task
from osr_bench.recipe import Recipe
from osr_bench.samples.rows import Rows
from osr_bench.training import building, hardware, loop, presets
from osr_bench.training.batches import Batches
from osr_bench.training.trainer import Trainer
from osr_bench_methods.aosr import risk

pytestmark = pytest.mark.slow

OWN_NETWORKS = [
    name
    for name in registry.methods.names()
    if issubclass(registry.methods.load(name).cls, NetworkMethod)
]


def forbid_waiting(*_):
    torch.cuda.set_sync_debug_mode("error")


@contextmanager
def waiting_allowed_afterwards():
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def epoch_without_waiting(trainer, epoch=0):
    """Return an epoch's loss. Only the first step may wait, as it copies the epoch's plan."""
    with waiting_allowed_afterwards():
        loss = trainer.epoch(epoch, forbid_waiting)
    assert loss.is_cuda
    return loss


@pytest.mark.parametrize(("compiled", "resident"), [(False, True), (False, False), (True, True)])
def test_steps_learn_without_making_the_host_wait(
    cuda, small_recipes, training_images, compiled, resident, monkeypatch
):
    monkeypatch.setattr("osr_bench.training.batches.fits_on", lambda *_: resident)
    recipe = small_recipes["muon"].changed(widths=(16, 16, 32), epochs=6, batch_size=16)
    network = classifiers.build(Task(3, training_images.shape[1:], "smoke", recipe))
    loop.prepare(network, training_images)
    batches = Batches(training_images, np.arange(96) % 3, recipe, 0, cuda)
    trainer = Trainer(network, classifiers.loss, batches, hardware.detect("cuda", compile=compiled))
    first_loss = trainer.epoch(0)  # The compiler may wait.
    losses = [epoch_without_waiting(trainer, epoch) for epoch in range(1, 6)]
    assert losses[-1] < first_loss / 2


@pytest.mark.parametrize(
    ("preset", "channels"), [("fast", 1), ("strong", 3), ("paper", 1), ("paper", 3)]
)
@pytest.mark.parametrize("name", ["softmax", *OWN_NETWORKS])
def test_no_methods_training_makes_the_host_wait(cuda, name, preset, channels, monkeypatch):
    # CSSR distorts its images on the CPU, so the test leaves that step out.
    monkeypatch.setattr("osr_bench_methods.cssr.augmentation.distorted", lambda x: x)
    shape = (16, 16, channels)
    x, y = np.random.RandomState(0).randint(0, 256, (8, *shape), np.uint8), np.arange(8) % 2
    part = Part.of(x, y)
    backbone = presets.default_recipe(preset, Known(("a", "b"), shape, part, part, True))
    cls = registry.methods.load(name).cls
    method = cls(cls.Params(), Task(2, shape, preset, backbone))
    has_own_network = isinstance(method, NetworkMethod)
    recipe = method.recipe() if has_own_network else backbone
    recipe = recipe.changed(epochs=2, batch_size=4, widths=(8,) * len(recipe.widths))
    building.lend_backbone(method, None)
    trainer = Trainer(
        building.build_network(method, recipe),
        method if has_own_network else classifiers.loss,
        Batches(x, y, recipe, 0, cuda, Rows.of(x)),
        hardware.detect("cuda", compile=False),
    )
    assert epoch_without_waiting(trainer).isfinite()


@pytest.mark.parametrize("probe_first", [False, True])
def test_the_adapter_of_a_users_network_never_makes_the_host_wait(cuda, nets, probe_first):
    x, y = np.zeros((8, 12, 10, 1), np.uint8), np.arange(8) % 2
    recipe = Recipe(
        input_size=8, crop=0.8, interpolation="bicubic", probe_first=probe_first, batch_size=4
    )
    network = Adapter(
        nets.Small(),
        Task(2, x.shape[1:], "smoke", recipe),
        Anatomy(outputs=2, width=24, heads=("fc",), linear=True),
        order=() if probe_first else (1, 0),
    )
    gpu = hardware.detect("cuda", compile=False)
    epoch_without_waiting(Trainer(network, classifiers.loss, Batches(x, y, recipe, 0, cuda), gpu))


@pytest.mark.parametrize("hidden", [(), (8, 8)])
def test_aosrs_head_never_makes_the_host_wait(cuda, hidden):
    tensors = torch.ones(90, 3), torch.ones(90).long(), torch.ones(270, 3), torch.ones(270)
    sample = risk.Sample(*(tensor.to(cuda) for tensor in tensors))
    layers = risk.new_layers([3, *hidden, 4], 0, cuda)
    with waiting_allowed_afterwards():
        forbid_waiting()
        mu = risk.minimise(sample, layers, risk.MU_EVERY + 1, full_batch=False, mu=None, beta=0.05)
    assert mu.is_cuda


def test_the_strong_preset_learns(run_on_gpu):
    settings = {"backbone.epochs": 10, "backbone.widths": (16, 32, 32)}
    assert (run_on_gpu("mls", "digits", preset="strong", set=settings).accuracy > 0.9).all()


@pytest.mark.parametrize("optimiser", ["muon", "adamw", "sgd"])
def test_an_interrupted_training_resumes(
    colours, logged_steps, network_file, run_on_gpu, optimiser
):
    method = network_file()
    settings = {"Mine.recipe.optimizer": optimiser, "Mine.recipe.epochs": 3}
    Path("stop").write_text("0.8")
    with pytest.raises(KeyboardInterrupt):
        run_on_gpu(method, colours, set=settings)
    Path("stop").unlink()
    assert (run_on_gpu(method, colours, set=settings).accuracy == 1).all()
    assert (logged_steps().count("0.0"), logged_steps()[-1]) == (1, "1.0")
