"""The C kernels agree with torch's own operations in float64."""

import copy
import platform
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from osr_bench.layers import ConvUnit
from osr_bench.recipe import Recipe
from osr_bench.training import loop
from osr_bench.training.kernels import convolution, forwards, library, prelu, transposed
from osr_bench.training.kernels.normalisation import normalise
from osr_bench_methods.cgdl.network import LadderVAE
from osr_bench_methods.crosr.network import DHRNet


@pytest.fixture(autouse=True)
def needs_a_compiler(isolated):
    if not library.load():
        pytest.skip("needs a C compiler with OpenMP")


# Each shape lists the images, input channels, output channels, height and width.
# The sizes leave the last tile, vector or block partly filled.
LAYER_SHAPES = [(5, 24, 48, 31, 31), (3, 16, 80, 7, 10), (9, 64, 64, 4, 4), (1, 40, 16, 3, 5)]
# Each shape lists the same numbers, and then the side of the filters.
TRANSPOSED_SHAPES = [(8, 48, 3, 5, 7, 2), (24, 32, 20, 3, 3, 3), (2, 16, 1, 10, 6, 1)]


def assert_close(actual, expected, tolerance=3e-5):
    for tensor, reference in zip(actual, expected, strict=True):
        assert tensor.shape == reference.shape
        assert (tensor - reference).abs().max() <= tolerance * reference.abs().max()


def with_gradients(compute, tensors, dtype):
    inputs = [tensor.to(dtype, copy=True).requires_grad_() for tensor in tensors]
    y = compute(*inputs)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(dtype)
    return y, *torch.autograd.grad(y, inputs, dy)


def check_convolution(images, before, after, height, width, pool):
    torch.manual_seed(0)
    shapes = (images, before, height, width), (after, before, 3, 3), (after,)
    tensors = [torch.randn(shape) for shape in shapes]

    def expected(x, weight, bias):
        y = F.conv2d(x, weight, bias, padding=1)
        return F.max_pool2d(y, 2, ceil_mode=True) if pool else y

    assert_close(
        with_gradients(lambda *t: convolution.convolve(*t, pool=pool), tensors, torch.float32),
        with_gradients(expected, tensors, torch.float64),
    )


def check_transposed(images, before, after, height, width, side, bias=True):
    torch.manual_seed(0)
    shapes = (images, before, height, width), (before, after, side, side), (after,)
    tensors = [torch.randn(shape) for shape in shapes[: 3 if bias else 2]]
    assert_close(
        with_gradients(lambda x, w, b=None: transposed.convolve(x, w, b), tensors, torch.float32),
        with_gradients(lambda *t: F.conv_transpose2d(*t, stride=side), tensors, torch.float64),
    )


def check_prelu(memory_format=torch.channels_last):
    torch.manual_seed(0)
    x = torch.randn(5, 16, 7, 9).round(decimals=1)  # Some values lie on the kink at zero.
    tensors = x.contiguous(memory_format=memory_format), torch.tensor([-0.3])
    assert_close(
        with_gradients(prelu.activate, tensors, torch.float32),
        with_gradients(F.prelu, tensors, torch.float64),
    )


def check_normalisation(silu, skip, mean=3.0):
    torch.manual_seed(0)
    fused = nn.BatchNorm2d(48, momentum=0.2)
    nn.init.normal_(fused.weight)
    nn.init.normal_(fused.bias)
    reference = copy.deepcopy(fused).double()
    z, x, dy = torch.randn(3, 7, 48, 5, 3)
    results = []
    for norm in (fused, reference):
        a, b = (t.to(norm.weight.dtype, copy=True).requires_grad_() for t in (z + mean, x))
        if norm is fused:
            y = normalise(a, norm, b if skip else None, silu=silu)
        else:
            y = (F.silu if silu else F.relu)(norm(a)) + (b if skip else 0)
        inputs = [a, norm.weight, norm.bias]
        if skip:
            inputs.append(b)
        gradients = torch.autograd.grad(y, inputs, dy.to(y.dtype))
        results.append([y, *gradients, *norm.buffers()])
    assert_close(*results, 1e-5 * max(mean / 10, 1))


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("layer", LAYER_SHAPES)
def test_a_convolution_and_its_gradients_are_torchs(layer, pool):
    check_convolution(*layer, pool)


def test_a_convolution_of_2x2_maps_and_its_gradients_are_torchs():
    torch.manual_seed(0)
    tensors = torch.randn(5, 16, 2, 2), torch.randn(32, 16, 3, 3), torch.randn(32)
    assert_close(
        with_gradients(convolution.as_linear, tensors, torch.float32),
        with_gradients(lambda *t: F.conv2d(*t, padding=1), tensors, torch.float64),
    )


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("layer", TRANSPOSED_SHAPES)
def test_a_transposed_convolution_and_its_gradients_are_torchs(layer, bias):
    check_transposed(*layer, bias)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_prelus_gradients_are_torchs(memory_format):
    check_prelu(memory_format)


@pytest.mark.parametrize(
    ("layer", "images", "options"),
    [
        (nn.ConvTranspose2d(16, 4, 3, 2), 16, {}),
        (nn.ConvTranspose2d(16, 4, 2, 2, padding=1), 16, {}),
        (nn.ConvTranspose2d(16, 4, 2, 2, output_padding=1), 16, {}),
        (nn.ConvTranspose2d(16, 4, 2, 2, dilation=2), 16, {}),
        (nn.ConvTranspose2d(16, 4, 2, 2, groups=2), 16, {}),
        (nn.ConvTranspose2d(16, 4, (2, 1), (2, 1)), 16, {}),
        (nn.ConvTranspose2d(16, 4, 2, 2), 16, {"output_size": (7, 7)}),
        (nn.ConvTranspose2d(16, 4, 2, 2), 15, {}),
        (nn.PReLU(16), 16, {}),
    ],
)
def test_torch_runs_what_the_kernels_cannot(layer, images, options):
    x = torch.randn(images, 16, 3, 3)
    expected = layer(x, **options)
    with forwards.lent(forwards.for_training(layer)):
        y = layer(x, **options)
    assert (torch.equal(y, expected), y.grad_fn.name()) == (True, expected.grad_fn.name())


@pytest.mark.parametrize(("silu", "skip"), [(True, True), (True, False), (False, False)])
def test_batchnorm_its_gradients_and_its_statistics_are_torchs(silu, skip):
    check_normalisation(silu, skip)


def test_a_large_mean_does_not_cancel_the_variance():
    check_normalisation(silu=True, skip=False, mean=1000.0)


@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_threads_gives_the_same(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        check_convolution(*LAYER_SHAPES[1], pool=True)
        check_normalisation(silu=True, skip=True)
        check_transposed(*TRANSPOSED_SHAPES[0])
        check_prelu()
    finally:
        torch.set_num_threads(before)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
@pytest.mark.parametrize(
    ("options", "lanes"),
    # The second build has AVX-512's vector and patch sizes, in instructions that this CPU has.
    [("-mno-avx", 4), ("-D__AVX512F__ -Wno-psabi", 16)],
)
def test_other_vector_widths_give_the_same(options, lanes, monkeypatch):
    monkeypatch.setenv("CC", f"cc {options}")
    monkeypatch.setattr(library, "load", cache(library.load.__wrapped__))
    assert library.lanes() == lanes
    for layer in LAYER_SHAPES:
        check_convolution(*layer, pool=True)
    check_normalisation(silu=True, skip=True)
    for layer in TRANSPOSED_SHAPES:
        check_transposed(*layer)
    check_prelu()


def test_the_gradient_of_a_gradient_is_torchs():
    torch.manual_seed(0)
    tensors = torch.randn(2, 16, 8, 8), torch.randn(16, 16, 3, 3)

    def penalty(convolve):
        def compute(x, weight):
            y = convolve(x, weight, None, pool=False)
            return torch.autograd.grad(y.square().sum(), x, create_graph=True)[0]

        return compute

    assert_close(
        with_gradients(penalty(convolution.convolve), tensors, torch.float32),
        with_gradients(penalty(convolution.plain), tensors, torch.float64),
    )


def test_a_network_gets_the_same_gradients_and_its_own_code_back(monkeypatch):
    torch.manual_seed(0)
    fused = nn.Sequential(
        ConvUnit(3, 16),
        ConvUnit(16, 32, pool=True, airbench=True),
        ConvUnit(32, 32, skip=True, airbench=True),
    )
    for unit in fused:  # With weights near the identity, ReLU's zeros would tie in the pool.
        unit.conv.reset_parameters()
    reference, x = copy.deepcopy(fused).double(), torch.randn(32, 3, 8, 8)
    calls, call = [], library.call
    monkeypatch.setattr(library, "call", lambda name, *a: calls.append(name) or call(name, *a))
    with forwards.lent(forwards.for_training(fused)):
        fused(x).square().mean().backward()
    reference(x.double()).square().mean().backward()
    gradients = (
        [p.grad for p in net.parameters() if p.requires_grad] for net in (fused, reference)
    )
    assert_close(*gradients, 2e-4)
    assert (calls.count("convolve_back"), calls.count("normalise_back")) == (2, 3)
    assert not any("forward" in vars(module) for module in fused.modules())


def test_a_gradient_penalty_through_the_kernels_has_torchs_gradients():
    torch.manual_seed(0)
    units = ConvUnit(3, 16), ConvUnit(16, 16, skip=True, airbench=True)
    fused = nn.Sequential(*units, nn.ConvTranspose2d(16, 3, 2, 2), nn.PReLU(), nn.Tanh())
    reference, x = copy.deepcopy(fused).double(), torch.randn(32, 3, 8, 8)

    def penalise(network, x):
        (slope,) = torch.autograd.grad(network(x.requires_grad_()).sum(), x, create_graph=True)
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        return torch.autograd.grad(slope.square().mean(), weights)

    expected = penalise(reference, x.double())
    with forwards.lent(forwards.for_training(fused)):
        assert_close(penalise(fused, x), expected, 2e-4)


@pytest.mark.parametrize(
    ("build", "loss_weights", "kernels"),
    [
        (lambda *task: DHRNet(*task, 32, 1), (1.0,), {"enlarge_back"}),
        (lambda *task: LadderVAE(*task, 8), (1.0, 100.0), {"enlarge_back", "prelu_back"}),
    ],
    ids=["crosr", "cgdl"],
)
def test_a_method_with_a_decoder_gets_torchs_gradients(build, loss_weights, kernels, monkeypatch):
    torch.manual_seed(0)
    recipe = Recipe(network="airnet", widths=(16, 16, 64), epochs=1)
    network = build(recipe, (16, 16, 3), 4).to(memory_format=torch.channels_last)
    x, y = torch.rand(64, 3, 16, 16), torch.arange(64) % 4
    loop.prepare(network, x.permute(0, 2, 3, 1).mul(255).byte().numpy())
    weights = [weight for weight in network.parameters() if weight.requires_grad]

    def loss_and_gradients():
        torch.manual_seed(1)
        loss = network.loss(x, y, *loss_weights)
        return loss, *torch.autograd.grad(loss, weights)

    expected = loss_and_gradients()
    calls, call = set(), library.call
    monkeypatch.setattr(library, "call", lambda name, *a: calls.add(name) or call(name, *a))
    with forwards.lent(forwards.for_training(network)):
        actual = loss_and_gradients()
    for gradient, reference in zip(actual, expected, strict=True):
        # A bias before BatchNorm has no gradient, so there only rounding is left.
        assert (gradient - reference).norm() <= 1e-3 * reference.norm() + 1e-5
    assert kernels <= calls
