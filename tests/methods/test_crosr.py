import numpy as np
import pytest
import torch
import torch.nn.functional as F

from osr_bench.recipe import Recipe
from osr_bench_methods.crosr import Crosr
from osr_bench_methods.crosr.network import DHRNet


@pytest.mark.parametrize(
    ("network", "shape", "levels"),
    [
        ("convnet", (28, 28, 1), 2),
        ("plain", (28, 28, 1), 2),
        ("airnet", (32, 32, 3), 3),
        ("plain", (13, 9, 3), 3),
    ],
)
def test_the_loss_joins_classification_and_reconstruction_through_every_level(
    network, shape, levels
):
    torch.manual_seed(0)
    net = DHRNet(Recipe(network=network, widths=(8, 8, 8)), shape, 3, 32, 3)
    x, y = torch.rand(6, shape[2], *shape[:2]), torch.arange(6) % 3
    if network == "airnet":
        net.encoder.stem.prepare(x)
    latents = net.encode(x)[1]
    error = ((net.decode(latents, x.shape) - x) ** 2).mean()
    expected = F.cross_entropy(net(x)["logits"], y) + 2.5 * error
    torch.testing.assert_close(net.loss(x, y, 2.5), expected)
    assert len(latents) == levels
    assert all(gradient.abs().sum() > 0 for gradient in torch.autograd.grad(error, latents))
    torch.testing.assert_close(net(x)["latents"][:, :32], latents[0].flatten(2).max(2).values)


@pytest.mark.parametrize("shape", [(5, 60, 3), (33, 32, 3), (2, 3, 3)])
def test_the_decoder_reaches_odd_sides_behind_the_whitening_layer(shape):
    net = DHRNet(Recipe(network="airnet", widths=(8, 8, 8)), shape, 3, 32, 1)
    x = torch.rand(4, 3, *shape[:2])
    assert net.decode(net.encode(x)[1], x.shape).shape == x.shape


def test_distances_see_the_latents_but_only_the_logits_are_revised(make_inputs, make_method):
    random, y = np.random.default_rng(0), np.arange(600) % 3
    logits = 8 * np.eye(3)[y] - 8 / 3 + random.normal(size=(600, 3))
    latents = random.random((600, 4))
    odd = make_inputs(logits=logits, latents=latents + 20)
    for use_latents, low, high in ((True, 1, 1), (False, 0, 0.1)):
        method = make_method(Crosr, 3, use_latents=use_latents)
        method.fit(make_inputs(y, logits=logits, latents=latents), None)
        assert low <= method.predict(odd).reject.mean() <= high
        assert (method.predict(odd).label == y).mean() > 0.98
