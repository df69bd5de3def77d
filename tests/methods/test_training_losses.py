"""The losses and steps of logitnorm, oe, proser and arpl-cs equal their formulas."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax

from osr_bench.core import registry
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.training import building

RECIPE = Recipe(network="convnet", widths=(4, 6, 8))
X, Y = torch.rand(8, 1, 12, 12, generator=torch.Generator().manual_seed(0)), torch.arange(8) % 3


def method_and_network(name, **params):
    cls = registry.methods.load(name).cls
    method = cls(cls.Params(**params), Task(3, (12, 12, 1), "fast", RECIPE))
    building.lend_backbone(method, None)
    return method, method.build(method.recipe()).train()


class RecordingStep:
    progress, epoch = torch.zeros(()), 0

    def __init__(self):
        self.updates = []

    def update(self, loss, *optimisers):
        self.updates.append((loss, optimisers))

    def auxiliary(self, count):
        return 1 - X.repeat(2, 1, 1, 1)[:count]


def test_logitnorm():
    method, network = method_and_network("logitnorm")
    expected = F.cross_entropy(F.normalize(network(X)["logits"]) / 0.04, Y)
    torch.testing.assert_close(method.loss(network, X, Y, None), expected)


def test_oe_adds_the_cross_entropy_of_twice_as_many_outliers_with_the_uniform_distribution():
    (method, network), step = method_and_network("oe"), RecordingStep()
    logits = network(torch.cat([X, step.auxiliary(16)]))["logits"]
    uniform = F.cross_entropy(logits[8:], torch.full((16, 3), 1 / 3))
    method.training_step(network, X, Y, step)
    torch.testing.assert_close(step.updates[0][0], F.cross_entropy(logits[:8], Y) + 0.5 * uniform)


def test_proser_mixes_one_half_after_the_second_stage_and_masks_the_other(make_inputs):
    method, network = method_and_network("proser", dummies=2, mixup=0.3)
    encoder = network.backbone.model.encoder

    def joined(hidden):
        h = encoder.neck(encoder.stages[2](hidden))
        return torch.cat(
            [network.backbone.model.head(h), network.dummies(h).amax(1, keepdim=True)], 1
        )

    torch.manual_seed(1)
    partners, weight = torch.rand(4).argsort(), torch.rand(())
    first, second = (encoder(half)[0][1] for half in X.split(4))
    mixed, plain = joined(weight * first + (1 - weight) * first[partners]), joined(second)
    others = plain[F.one_hot(Y[4:], 4) == 0].view(4, 3)
    expected = 0.3 * F.cross_entropy(mixed, torch.full((4,), 3)) + F.cross_entropy(plain, Y[4:])
    expected += F.cross_entropy(others, torch.full((4,), 2))
    torch.manual_seed(1)
    torch.testing.assert_close(method.loss(network, X, Y, None), expected)

    p = softmax(np.array([900, -50, 20, 300]) / 1024)
    prediction = method.predict(
        make_inputs(logits=np.array([[900.0, -50, 20]]), dummy=np.array([[300.0]]))
    )
    assert prediction.score == pytest.approx([p[3] - p[0]])


def test_arpl_cs_updates_its_three_parts_in_turn():
    (method, network), step = method_and_network("arpl-cs", beta=0.4), RecordingStep()
    torch.manual_seed(1)
    first, second = network.generate_like(X), network.generate_like(X)

    def judged(x, real):
        return F.binary_cross_entropy(network.discriminator(x).sigmoid(), torch.full((8, 1), real))

    def certainty(fakes):  # The twin BatchNorm layers still equal the encoder's own.
        f = network.encoder(fakes)[1]
        q = (torch.cdist(f, network.points) ** 2 / 8).softmax(1)
        return (-torch.distributions.Categorical(q).entropy().mean()).exp()

    expected = {
        "discriminator": judged(X, 1.0) + judged(first, 0.0),
        "generator": judged(first, 1.0) + 0.4 * certainty(first),
        "recipe": network.loss(X, Y, 0.1) + 0.4 * certainty(second),
    }
    torch.manual_seed(1)
    method.training_step(network, X, Y, step)
    assert [names for _, names in step.updates] == [
        ("discriminator",),
        ("generator",),
        ("recipe", "radius"),
    ]
    torch.testing.assert_close([loss for loss, _ in step.updates], list(expected.values()))


def test_generated_images_leave_the_real_images_batch_norm_alone():
    _, network = method_and_network("arpl-cs")
    before = copy.deepcopy(network.encoder.state_dict())
    network.certainty(X).backward()
    torch.testing.assert_close(network.encoder.state_dict(), before, rtol=0, atol=0)
    unit, twin = network.encoder.stages[0][0], network.twins[0]
    assert unit.norm.bias.grad is None
    assert all(
        t.abs().sum() > 0 for t in (twin.running_mean, twin.bias.grad, unit.conv.weight.grad)
    )
