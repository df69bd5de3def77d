"""Training and prediction work on an NVIDIA GPU, and agree with the CPU."""

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench.backbones import classifiers
from osr_bench.core import registry
from osr_bench.method import Task
from osr_bench.training import hardware, loop
from osr_bench.training.batches import Batches
from osr_bench.training.trainer import Trainer

Y = np.arange(96) % 3

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU"),
]


# `oe` is left out because it needs outliers.
BUILT_INS = [name for name in registry.methods.names() if name != "oe"]
FEW_EPOCHS = {"backbone.epochs": 20}


def test_every_method_learns_on_the_gpu_and_loads_on_the_cpu(records, run):
    from sklearn.datasets import load_digits

    frame = run(BUILT_INS, "digits", device="cuda", preset="fast", compile=False)
    assert (frame.accuracy > 0.9).all()
    assert {record.hardware["device"] for record in records()} == {"cuda"}
    x = (load_digits().images[:200] * 255 / 16).astype(np.uint8)
    for name in BUILT_INS:
        on_cpu, on_gpu = (
            osr_bench.load_model(f"digits/{name}", device=d).predict(x) for d in ("cpu", "cuda")
        )
        assert (on_cpu.nearest == on_gpu.nearest).mean() > 0.95


def test_deterministic_runs_repeat_exactly(records, run, monkeypatch):
    for name in "ab":
        monkeypatch.setenv("OSR_BENCH_CACHE", f"cache-{name}")
        run(BUILT_INS, "digits", device="cuda", deterministic=True, executor="local", results=name)
    assert [r.predictions for r in records("a")] == [r.predictions for r in records("b")]


@pytest.mark.parametrize(("compiled", "resident"), [(False, True), (False, False), (True, True)])
def test_steps_learn_without_making_the_host_wait(
    small_recipes, training_images, compiled, resident, monkeypatch
):
    monkeypatch.setattr("osr_bench.training.batches.fits_on", lambda *_: resident)
    gpu = hardware.detect("cuda", compile=compiled)
    recipe = small_recipes["muon"].changed(widths=(16, 16, 32), epochs=6, batch_size=16)
    network = classifiers.build(Task(3, training_images.shape[1:], "smoke", recipe))
    loop.prepare(network, training_images)
    trainer = Trainer(
        network, classifiers.loss, Batches(training_images, Y, recipe, 0, gpu.device), gpu
    )
    losses = [trainer.epoch(0, lambda steps: None)]
    for epoch in range(1, 6):
        # The check starts after the first step, which copies the epoch's plan to the device.
        try:
            losses.append(
                trainer.epoch(epoch, lambda steps: torch.cuda.set_sync_debug_mode("error"))
            )
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("use", [{}, {"frozen": True}, {"set": {"backbone.epochs": 2}}])
def test_a_users_network_gives_on_the_gpu_what_it_gives_on_the_cpu(
    class_folders, network_reference, pet_images, run, save_checkpoint, trained_network, use
):
    options = {
        "backbone": network_reference("Small"),
        "checkpoint": save_checkpoint(trained_network()),
        "device": "cuda",
    }
    frame = run("react,gram", class_folders("pets"), unknown="fox", **options, **use)
    assert (frame.accuracy == 1).all()
    on_cpu, on_gpu = (
        osr_bench.load_model("pets/react", device=d).predict(pet_images).score
        for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.05 * np.abs(on_cpu).max())


def test_strong_learns_on_the_gpu(run):
    frame = run("mls", "digits", device="cuda", preset="strong", compile=False, set=FEW_EPOCHS)
    assert (frame.accuracy > 0.95).all()


def test_a_frozen_vit_over_streamed_files_gives_the_cpus_scores_and_odins(
    class_folders, pet_images, run, save_checkpoint, monkeypatch
):
    import timm

    monkeypatch.setattr("osr_bench.samples.rows.RESIDENT_BYTES", 2000)
    torch.manual_seed(0)
    options = {
        "backbone": "timm:test_vit",
        "checkpoint": save_checkpoint(timm.create_model("test_vit")),
    }
    options |= {"frozen": True, "unknown": "fox", "device": "cuda"}
    assert (run("mls,odin", class_folders("pets"), **options).accuracy == 1).all()
    for name in ("mls", "odin"):
        on_cpu, on_gpu = (
            osr_bench.load_model(f"pets/{name}", device=d).predict(pet_images).score
            for d in ("cpu", "cuda")
        )
        np.testing.assert_allclose(on_gpu, on_cpu, atol=0.05 * np.abs(on_cpu).max())
