"""Folded and reordered inference gives a module's plain outputs, whatever its code does."""

import copy

import numpy as np
import pytest
import timm
import torch
from torch import nn

from osr_bench.training import shortcuts
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract
from osr_bench.training.kernels import library


class ConvThenNorm(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.first, self.conv = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
        self.norm, self.finish = nn.BatchNorm2d(32), finish

    def forward(self, x):
        z = self.conv(self.first(x.contiguous()))
        return {"logits": self.finish(self.norm(z), z)}


class TimmNetwork(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.model = timm.create_model(name, num_classes=5)

    def forward(self, x):
        return {"logits": self.model(x)}


def with_random_batchnorm(network):
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.3)
            layer.running_var.uniform_(0.5, 2)
            layer.weight.data.uniform_(0.5, 1.5)
            layer.bias.data.normal_(0, 0.3)
    return network.eval().requires_grad_(False)


def relu_and_pool(y, z):
    return y.relu().mean((2, 3))


@pytest.mark.parametrize(
    ("build", "pairs", "reordered"),
    [
        (lambda: ConvThenNorm(relu_and_pool), 1, True),
        (lambda: ConvThenNorm(lambda y, z: y.view(len(y), -1)), 1, False),
        (lambda: ConvThenNorm(lambda y, z: (y * z).mean((2, 3))), 0, True),
        (lambda: TimmNetwork("resnet18"), 20, True),
        (lambda: TimmNetwork("mobilenetv3_small_050"), 34, True),
    ],
    ids=["plain", "view", "used-twice", "resnet", "activation-inside-batchnorm"],
)
def test_the_outputs_are_the_plain_ones(build, pairs, reordered):
    torch.manual_seed(0)
    network, x = with_random_batchnorm(build()), torch.rand(8, 3, 32, 32)
    expected = copy.deepcopy(network).double()(x.double())["logits"]
    fast_path = shortcuts.find(network, network, x)
    assert (len(fast_path.pairs), fast_path.reordered) == (pairs, reordered)
    with fast_path.taken():
        logits = network(x)["logits"]
    assert (logits - expected).abs().max() < 1e-4 * expected.abs().max()
    assert not any("forward" in vars(module) for module in network.modules())


def test_a_later_hook_or_weight_is_honoured():
    torch.manual_seed(0)
    network, x, seen = (
        with_random_batchnorm(ConvThenNorm(relu_and_pool)),
        torch.rand(8, 3, 16, 16),
        [],
    )
    fast_path = shortcuts.find(network, network, x)
    network.norm.bias.add_(1)
    with fast_path.taken():
        logits = network(x)["logits"]
    torch.testing.assert_close(logits, network(x)["logits"], atol=1e-4, rtol=0)
    network.conv.register_forward_hook(lambda layer, inputs, z: seen.append(z))
    with fast_path.taken():
        network(x)
    network(x)
    torch.testing.assert_close(*seen, atol=1e-4, rtol=0)


def test_a_copy_of_a_frozen_network_uses_its_own_weights():
    torch.manual_seed(0)
    cpu, x = Hardware(torch.device("cpu")), np.full((8, 16, 16, 3), 90, np.uint8)
    frozen = FrozenNetwork(
        with_random_batchnorm(ConvThenNorm(lambda y, z: y.mean((2, 3)))), cpu, mirror_average=False
    )
    before = extract(frozen, x)["logits"]
    other = copy.deepcopy(frozen)
    other.module.norm.bias.add_(1)
    np.testing.assert_allclose(extract(other, x)["logits"], before + 1, atol=1e-4)
    np.testing.assert_array_equal(extract(frozen, x)["logits"], before)


def test_without_a_compiler_torch_does_the_work(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert library.load.__wrapped__() is None
    monkeypatch.setattr(library, "load", lambda: None)
    network, x = with_random_batchnorm(ConvThenNorm(relu_and_pool)), torch.rand(8, 3, 16, 16)
    with shortcuts.find(network, network, x).taken():
        logits = network(x)["logits"]
    torch.testing.assert_close(logits, network(x)["logits"], atol=1e-5, rtol=0)
