"""The training loop, its batches and optimisers, and inference agree with plain references."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from osr_bench.backbones import classifiers
from osr_bench.core import progress
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.samples.image_batches import shift_and_flip
from osr_bench.training import hardware, inference, loop
from osr_bench.training.batches import Batches
from osr_bench.training.optimisers import rate
from osr_bench.training.trainer import Trainer, reseed
from osr_bench.training.update_rules import AdamW, orthogonalise

CPU = hardware.Hardware(torch.device("cpu"))
Y = np.arange(96) % 3


@pytest.fixture(scope="module")
def train_classifier(small_recipes, training_images):
    def train_classifier(name, machine=CPU, resume_file=None, **changes):
        recipe = small_recipes[name].changed(
            **{"widths": (8, 8, 16), "epochs": 4, "batch_size": 16} | changes
        )
        reseed(0)
        network = classifiers.build(Task(3, training_images.shape[1:], "smoke", recipe))
        loop.prepare(network, training_images)
        loop.train(
            network,
            classifiers.loss,
            (training_images, Y),
            recipe,
            0,
            machine,
            loop.Monitoring(resume_file=resume_file),
        )
        return network

    return train_classifier


def test_augmentation_equals_padding_cropping_and_flipping_each_image(training_images):
    shifts, flips = np.array([[0, 0], [2, -1], [-2, 2]]), np.array([False, True, False])
    augmented = shift_and_flip(*map(torch.from_numpy, (training_images[:3], shifts, flips)))
    for image, (down, right), flip, result in zip(
        training_images, shifts, flips, augmented, strict=False
    ):
        padded = np.pad(image[:, ::-1] if flip else image, ((2, 2), (2, 2), (0, 0)), "reflect")
        np.testing.assert_array_equal(result, padded[2 + down :, 2 + right :][:16, :16])


@pytest.mark.parametrize("channels", [2, 4, 7, 12, 16])
def test_a_narrow_strided_shortcut_gets_the_gradient_that_float64_gives(
    small_recipes, training_images, channels
):
    def loss(network, x, y, done):
        return network(x).square().mean()

    reseed(0)
    network = torch.nn.Sequential(
        torch.nn.Conv2d(3, channels, 3, padding=1), torch.nn.Conv2d(channels, 8, 1, stride=2)
    )
    exact = copy.deepcopy(network).double()
    batches = Batches(training_images, Y, small_recipes["sgd"], 0, CPU.device)
    x, y = next(batches.epoch(0))
    loss(exact, x.double().contiguous(), y, None).backward()
    Trainer(network, loss, batches, CPU).gradients.backward(x, y, torch.zeros(()))
    for weight, exact_weight in zip(network.parameters(), exact.parameters(), strict=True):
        np.testing.assert_allclose(weight.grad, exact_weight.grad, rtol=1e-3, atol=1e-5)


def test_an_epoch_shows_each_sample_once_with_its_label_resident_or_streamed(monkeypatch):
    x = np.arange(96, dtype=np.float32)[:, None]
    for resident in (True, False):
        monkeypatch.setattr("osr_bench.training.batches.fits_on", lambda *_, fits=resident: fits)
        batches = Batches(x, Y, Recipe(batch_size=16), 0, CPU.device)
        seen, labels = (torch.cat(part).flatten() for part in zip(*batches.epoch(0), strict=True))
        assert sorted(seen.tolist()) == list(range(96))
        assert (seen % 3 == labels).all()


def test_muons_update_has_singular_values_near_one():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(torch.randn(16, 200)))
    assert 0.6 < values.min() <= values.max() < 1.3


def test_the_cosine_schedule_equals_torchs():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 20)
    for step in range(20):
        assert rate(Recipe(epochs=2), step, 10) == pytest.approx(scheduler.get_last_lr()[0])
        optimiser.step()
        scheduler.step()


@pytest.mark.parametrize("name", ["muon", "adamw", "sgd"])
def test_resumed_training_equals_uninterrupted_training(train_classifier, name, tmp_path):
    def interrupt(stage):
        if stage.done > 0.7 * stage.total:
            raise KeyboardInterrupt

    token = progress.listener.set(interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(name, resume_file=tmp_path / "checkpoint")
    shares = []
    progress.listener.set(lambda stage: shares.append(stage.done / stage.total))
    resumed = train_classifier(name, resume_file=tmp_path / "checkpoint")
    progress.listener.reset(token)
    assert 0 < shares[0] <= 0.7
    torch.testing.assert_close(
        resumed.state_dict(), train_classifier(name).state_dict(), rtol=0, atol=0
    )


def test_divergence_is_an_error(train_classifier):
    with pytest.raises(FloatingPointError, match="diverged"):
        train_classifier("sgd", lr=1e30)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("name", ["muon", "adamw"])
def test_the_fast_path_predicts_as_the_plain_network(
    train_classifier, training_images, name, bfloat16
):
    network = train_classifier(name, epochs=10).eval()
    plain = (
        network(torch.from_numpy(training_images).permute(0, 3, 1, 2).contiguous() / 255)["logits"]
        .detach()
        .numpy()
    )
    frozen = inference.FrozenNetwork(
        copy.deepcopy(network), replace(CPU, bfloat16=bfloat16), mirror_average=False
    )
    fast = inference.extract(frozen, training_images)["logits"]
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in frozen.modules())
    assert np.abs(fast - plain).max() < 1e-5 * np.abs(plain).max()
    assert (fast.argmax(1) == Y).mean() > 0.95
    np.testing.assert_array_equal(
        inference.extract(frozen, training_images[7:8])["logits"], fast[7:8]
    )


def test_inference_halves_its_batch_when_memory_runs_out(training_images):
    class Small(torch.nn.Module):
        def forward(self, x):
            if len(x) > 20:
                raise torch.OutOfMemoryError
            return {"logits": F.adaptive_avg_pool2d(x, 1).flatten(1)}

    outputs = inference.extract(
        inference.FrozenNetwork(Small(), CPU, mirror_average=True), training_images
    )
    np.testing.assert_allclose(outputs["logits"], training_images.mean((1, 2)) / 255, atol=1e-5)


@pytest.mark.parametrize(("flags", "native"), [("avx2 avx512f", False), ("avx512_bf16", True)])
def test_bfloat16_needs_native_support(flags, native, monkeypatch):
    monkeypatch.setattr(hardware, "_cpuinfo", lambda: f"flags : {flags}")
    assert hardware.detect("cpu").bfloat16 is native


def test_our_adamw_gives_the_numbers_of_torchs():
    def trained(make_optimiser):
        torch.manual_seed(0)
        layer, unused = torch.nn.Linear(5, 3), torch.nn.Parameter(torch.ones(2))
        groups = [{"params": [layer.weight, unused]}, {"params": [layer.bias], "lr": 0.5}]
        optimiser = make_optimiser(groups)
        for _ in range(4):
            layer(torch.randn(8, 5)).square().mean().backward()
            optimiser.step()
            optimiser.zero_grad()
        return layer.weight, layer.bias, unused

    ours = trained(lambda groups: AdamW(groups, 0.1, (0.85, 0.99), 0.2))
    theirs = trained(lambda groups: torch.optim.AdamW(groups, 0.1, (0.85, 0.99), weight_decay=0.2))
    torch.testing.assert_close(ours, theirs)
