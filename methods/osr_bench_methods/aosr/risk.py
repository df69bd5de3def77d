"""Compute and minimise AOSR's proxy risk, on any torch device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from osr_bench_methods.aosr.adam import adam
from osr_bench_methods.aosr.penalty import Penalty

KNOWN_BATCH = 512
AUXILIARY_BATCH = 2048
LEARNING_RATE = 0.02
MU_EVERY = 50  # μ is updated after this many steps.
MAX_MU_STEP = 16.0  # The target of μ is held within this factor of μ's present value.
MAX_COUNTED = 65_536  # n′ is counted on at most this many training samples.
# Among many classes most probabilities are subnormal, and a product of subnormal numbers is 30
# times slower. So with more than FEW_CLASSES, gradients below NEGLIGIBLE are set to 0.
FEW_CLASSES = 32
NEGLIGIBLE = 1e-20
_CHUNK = 1 << 16


def forward(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    """Return the head's logits in the shape (classes, samples).

    In that layout, a softmax over few classes vectorises along the samples.
    """
    x = x.T
    for index, layer in enumerate(layers):
        weight, bias = layer.split(len(x))
        x = torch.addmm(bias.T, weight.T, x.relu() if index > 0 else x)
    if x.requires_grad and len(x) > FEW_CLASSES:
        x.register_hook(lambda gradient: gradient.hardshrink(NEGLIGIBLE))
    return x


def _known_loss(layers: Sequence[Tensor], x: Tensor, y: Tensor) -> Tensor:
    return -forward(layers, x).log_softmax(0).gather(0, y.unsqueeze(0)).sum()


def _unknown_loss(layers: Sequence[Tensor], x: Tensor, weight: Tensor) -> Tensor:
    return -forward(layers, x).log_softmax(0).select(0, -1) @ weight


def _probabilities(layer: Tensor, x: Tensor) -> Tensor:
    """Return a linear head's probabilities in the shape (classes, samples)."""
    probabilities = forward([layer], x).softmax(0)
    if len(probabilities) > FEW_CLASSES:
        return probabilities.hardshrink(NEGLIGIBLE)
    return probabilities


def _layer_gradient(x: Tensor, errors: Tensor) -> Tensor:
    """Return a layer's gradient, given its inputs and the gradient of its logits."""
    return torch.cat([x.T @ errors.T, errors.sum(1).unsqueeze(0)])


@dataclass(frozen=True)
class Sample:
    """The data on which the proxy risk is computed.

    Attributes:
        x: The known samples, in random order.
        y: The labels of the known samples.
        auxiliary: The auxiliary points.
        weight: The weight of each auxiliary point.
        penalty: The penalty that is added to the risk of a linear head.
    """

    x: Tensor
    y: Tensor
    auxiliary: Tensor
    weight: Tensor
    penalty: Penalty | None = None

    def risk_terms(self, layers: Sequence[Tensor], mu: Tensor) -> Iterator[Tensor]:
        """Yield terms that add up to the proxy risk. Each term takes a bounded amount of memory."""
        for x, y in zip(self.x.split(_CHUNK), self.y.split(_CHUNK), strict=True):
            yield _known_loss(layers, x, y) / len(self.x)
        for x, weight in zip(self.auxiliary.split(_CHUNK), self.weight.split(_CHUNK), strict=True):
            yield _unknown_loss(layers, x, weight) * (mu / len(self.auxiliary))
        if self.penalty is not None:
            yield self.penalty.cost(layers[0])

    def gradients(self, layers: Sequence[Tensor], mu: Tensor) -> list[Tensor]:
        """Return the gradient of the proxy risk for each layer.

        A linear head's gradient is written out, as autograd costs more than a small head's sums.
        """
        if len(layers) > 1:
            return list(torch.autograd.grad(list(self.risk_terms(layers, mu)), layers))
        layer = layers[0].detach()
        labels = self.y.unsqueeze(0)
        errors = _probabilities(layer, self.x)
        errors.scatter_(0, labels, errors.gather(0, labels) - 1)
        gradient = _layer_gradient(self.x, errors).div_(len(self.x))
        errors = _probabilities(layer, self.auxiliary)
        errors[-1].sub_(1)
        errors *= self.weight
        gradient.addcmul_(_layer_gradient(self.auxiliary, errors), mu, value=1 / len(self.weight))
        if self.penalty is not None:
            gradient += self.penalty.gradient(layer)
        return [gradient]

    def batch(
        self, step: int, n_known: int = KNOWN_BATCH, n_auxiliary: int = AUXILIARY_BATCH
    ) -> "Sample":
        """Return a step's minibatch. Its rows are consecutive, as their order is already random."""

        def window(size: int, *columns: Tensor) -> list[Tensor]:
            size = min(size, len(columns[0]))
            start = step * size % (len(columns[0]) - size + 1)
            return [column.narrow(0, start, size) for column in columns]

        x, y = window(n_known, self.x, self.y)
        auxiliary, weight = window(n_auxiliary, self.auxiliary, self.weight)
        return Sample(x, y, auxiliary, weight, self.penalty)

    @torch.no_grad()
    def rejected_share(self, layers: Sequence[Tensor]) -> Tensor:
        """Return the share of `x` that the head rejects, which is n′/n."""
        logits = forward(layers, self.x.narrow(0, 0, min(MAX_COUNTED, len(self.x))))
        known, unknown = logits.split(len(logits) - 1)
        return torch.gt(unknown, known.amax(0)).float().mean()


def next_mu(mu: Tensor, rejected: Tensor, n_counted: int, beta: float) -> Tensor:
    """Return μ moved half-way towards βn/n′, on a log scale.

    `rejected` is n′/n among `n_counted` samples. With full steps, μ and n′ would chase each other.
    """
    target = beta / rejected.clamp(min=1 / n_counted)
    return (mu * target.clamp(mu / MAX_MU_STEP, mu * MAX_MU_STEP)).sqrt()


def new_layers(sizes: Sequence[int], seed: int, device: torch.device) -> list[Tensor]:
    """Return a head's initial layers. A linear head starts at zero, as its risk is convex."""
    generator = torch.Generator().manual_seed(seed)
    is_linear = len(sizes) == 2
    gain = 0.0 if is_linear else 2.0
    layers = [
        torch.randn(n_in + 1, n_out, generator=generator) * (gain / n_in) ** 0.5
        for n_in, n_out in pairwise(sizes)
    ]
    return [layer.to(device).requires_grad_() for layer in layers]


def minimise(
    sample: Sample,
    layers: list[Tensor],
    steps: int,
    *,
    full_batch: bool,
    mu: float | None,
    beta: float,
) -> Tensor:
    """Fit `layers` in place, and return the last μ. If `mu` is None, μ adapts during the fit."""
    current_mu = torch.full((), mu or 1.0, device=sample.x.device)
    n_counted = min(MAX_COUNTED, len(sample.x))
    solve = _lbfgs if full_batch else _adam
    for _ in solve(sample, layers, current_mu, steps):
        if mu is None:
            current_mu.copy_(next_mu(current_mu, sample.rejected_share(layers), n_counted, beta))
    return current_mu


def _adam(sample: Sample, layers: list[Tensor], mu: Tensor, steps: int) -> Iterator[None]:
    """Take Adam's steps on minibatches, and yield whenever μ may be updated."""
    return adam(
        layers,
        lambda step: sample.batch(step).gradients(layers, mu),
        steps,
        LEARNING_RATE,
        MU_EVERY,
    )


def _backward(sample: Sample, layers: list[Tensor], mu: Tensor) -> Tensor:
    """Set the layers' gradients to those of the whole proxy risk, and return that risk."""
    total = torch.zeros_like(mu)
    for layer in layers:
        layer.grad = None
    for term in sample.risk_terms(layers, mu):
        term.backward()
        total += term.detach()
    return total


def _lbfgs(sample: Sample, layers: list[Tensor], mu: Tensor, steps: int) -> Iterator[None]:
    """Take L-BFGS's steps on the whole sample, and yield whenever μ may be updated."""
    for start in range(0, steps, MU_EVERY):
        if start > 0:
            yield
        rounds = min(MU_EVERY, steps - start)
        optimiser = torch.optim.LBFGS(layers, max_iter=rounds, line_search_fn="strong_wolfe")
        optimiser.step(lambda: _backward(sample, layers, mu))
