"""A method can bring its own training step, optimisers and views."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from osr_bench import NetworkMethod, Params, Task, UsageError
from osr_bench.core import progress, registry
from osr_bench.recipe import Recipe
from osr_bench.samples.rows import Rows
from osr_bench.training import building, loop, tensor_files
from osr_bench.training.batches import Batches
from osr_bench.training.hardware import Hardware

CPU = Hardware(torch.device("cpu"))
Y = np.arange(96) % 3
SGD_RECIPE = Recipe(
    epochs=1, batch_size=96, optimizer="sgd", lr=0.5, momentum=0, schedule="constant"
)


@pytest.fixture(scope="module")
def vectors(training_images):
    return training_images.mean((1, 2), dtype=np.float32) / 255


class TwoLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        return {"logits": self.a(x) + self.b(x)}


class TwoOptimisers(NetworkMethod):
    def build(self, recipe):
        return TwoLayers()

    def predict(self, inputs):
        raise NotImplementedError

    def training_optimisers(self, network):
        return {"b": torch.optim.SGD(network.b.parameters(), 0.1)}


def train_one_step(cls, vectors, machine=CPU):
    """Return the method's network after one step, and the same network before that step."""
    method = cls(Params(), Task(3, (3,), "smoke", SGD_RECIPE))
    before, after = (building.initial_network(method, SGD_RECIPE, vectors) for _ in range(2))
    building.train_network(method, SGD_RECIPE, (vectors, Y), machine, network=after)
    return after, before


def cross_entropy(network, x, y):
    return F.cross_entropy(network(x)["logits"], y)


def gradient(network, weight, vectors):
    loss = cross_entropy(network, torch.tensor(vectors), torch.tensor(Y))
    return torch.autograd.grad(loss, weight)[0]


def test_with_one_loss_every_optimiser_steps_at_its_own_rate(vectors):
    class OneLoss(TwoOptimisers):
        def loss(self, network, x, y, progress):
            return cross_entropy(network, x, y)

    after, before = train_one_step(OneLoss, vectors)
    torch.testing.assert_close(
        after.a.bias, before.a.bias - 0.5 * gradient(before, before.a.bias, vectors)
    )
    torch.testing.assert_close(
        after.b.bias, before.b.bias - 0.1 * gradient(before, before.b.bias, vectors)
    )


def test_an_update_moves_its_own_weights_and_leaves_no_gradient_for_the_next(vectors):
    class InTurn(TwoOptimisers):
        def training_step(self, network, x, y, step):
            step.update(cross_entropy(network, x, y), "b")
            step.update(loss := cross_entropy(network, x, y), "recipe")
            return loss

    after, expected = train_one_step(InTurn, vectors)
    for layer, rate in ((expected.b, 0.1), (expected.a, 0.5)):
        steps = [rate * gradient(expected, weight, vectors) for weight in layer.parameters()]
        for weight, step in zip(layer.parameters(), steps, strict=True):
            weight.data -= step
    torch.testing.assert_close(after.state_dict(), expected.state_dict())


def test_under_bfloat16_a_pass_after_an_update_sees_the_new_weights(vectors):
    seen = []

    class Twice(TwoOptimisers):
        def training_step(self, network, x, y, step):
            for _ in range(2):
                seen.append(network.a(x).detach())
                step.update(loss := network.a(x).float().mean(), "recipe")
            return loss

    train_one_step(Twice, vectors, replace(CPU, bfloat16=True))
    assert seen[0].dtype == torch.bfloat16
    assert (seen[1] < seen[0]).all()


def test_several_views_reach_the_loss_together(vectors):
    class Views(TwoOptimisers):
        def training_views(self, x):
            return x, -x

        def loss(self, network, x, y, progress):
            return network.a(x[0]).sum() + network.a(x[1]).sum()

    after, before = train_one_step(Views, vectors)
    torch.testing.assert_close(after.a.weight, before.a.weight)
    torch.testing.assert_close(after.a.bias, before.a.bias - 0.5 * 2 * 96)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda loss, step: loss, TypeError, "must call `step.update`"),
        (lambda loss, step: step.update(loss), TypeError, "return the loss"),
        (lambda loss, step: step.update(loss, "c"), UsageError, "Choices: b, recipe"),
        (lambda loss, step: step.auxiliary(4), RuntimeError, 'list "auxiliary"'),
    ],
)
def test_a_wrong_step_is_explained(vectors, body, error, message):
    class Wrong(TwoOptimisers):
        def training_step(self, network, x, y, step):
            return body(cross_entropy(network, x, y), step)

    with pytest.raises(error, match=message):
        train_one_step(Wrong, vectors)


@pytest.mark.parametrize("name", ["arpl-cs", "oe", "cssr", "proser"])
def test_resuming_gives_the_same_weights_and_curve(training_images, name, tmp_path):
    recipe = Recipe(network="convnet", widths=(4, 8), epochs=3, batch_size=32, shift=1, flip=True)
    cls = registry.methods.load(name).cls

    def trained(resume_file=None):
        method = cls(cls.Params(), Task(3, training_images.shape[1:], "smoke", recipe))
        building.lend_backbone(method, None)
        watch = loop.Monitoring(resume_file=resume_file, validation=(training_images[:30], Y[:30]))
        content, course = building.train_network(
            method,
            recipe,
            (training_images, Y),
            CPU,
            watch=watch,
            auxiliary=Rows.of(255 - training_images),
        )
        return tensor_files.decode(content), course.curve

    def interrupt(stage):
        if stage.done > 0.7 * stage.total:
            raise KeyboardInterrupt

    token = progress.listener.set(interrupt)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "checkpoint")
    shares = []
    progress.listener.set(lambda stage: shares.append(stage.done / stage.total))
    (resumed, curve), (uninterrupted, expected) = trained(tmp_path / "checkpoint"), trained()
    progress.listener.reset(token)
    assert 0 < shares[0] <= 0.7
    assert curve == expected
    torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=0)


@pytest.mark.parametrize("resident", [True, False])
def test_outliers_are_drawn_from_all_of_their_set_at_the_batchs_size(
    training_images, resident, monkeypatch
):
    monkeypatch.setattr("osr_bench.training.batches.fits_on", lambda *_: resident)
    outliers = np.arange(5, dtype=np.uint8).reshape(5, 1, 1, 1) * np.ones((32, 32, 3), np.uint8)
    recipe = Recipe(epochs=2, scales=(0.5, 1), shift=2, flip=True)
    drawn = Batches(training_images, Y, recipe, 0, CPU.device, Rows.of(outliers)).drawn_outliers(
        200, 0
    )
    assert drawn.shape == (200, 3, 16, 16)
    assert (drawn * 255).round().unique().tolist() == [0, 1, 2, 3, 4]
