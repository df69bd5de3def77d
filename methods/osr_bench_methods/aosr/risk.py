"""The proxy risk and its minimisation, on any torch device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from osr_bench_methods.aosr.penalty import Penalty

KNOWN_BATCH, AUXILIARY_BATCH = 512, 2048
RATE = 0.02
MU_EVERY = 50  # steps
MAX_MU_STEP = 16.0  # the target of μ is held within this factor of its present value
COUNTED = 65_536  # training samples that n′ is counted on
# Among many classes most probabilities are subnormal, and a product of those is 30 times slower.
FEW_CLASSES, NEGLIGIBLE = 32, 1e-20
_CHUNK = 1 << 16
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}


def forward(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    """Logits (classes, n): a softmax over few classes vectorises along the samples."""
    x = x.T
    for index, layer in enumerate(layers):
        weight, bias = layer.split(len(x))
        x = torch.addmm(bias.T, weight.T, x.relu() if index else x)
    if x.requires_grad and len(x) > FEW_CLASSES:
        x.register_hook(lambda slope: slope.hardshrink(NEGLIGIBLE))
    return x


def _known_loss(layers: Sequence[Tensor], x: Tensor, y: Tensor) -> Tensor:
    return -forward(layers, x).log_softmax(0).gather(0, y.unsqueeze(0)).sum()


def _unknown_loss(layers: Sequence[Tensor], x: Tensor, weight: Tensor) -> Tensor:
    return -forward(layers, x).log_softmax(0).select(0, -1) @ weight


@dataclass(frozen=True)
class Sample:
    """Known samples with their labels, and auxiliary points with their weights.

    `penalty` is added to the risk of a linear head.
    """

    x: Tensor
    y: Tensor
    auxiliary: Tensor
    weight: Tensor
    penalty: Penalty | None = None

    def risk_terms(self, layers: Sequence[Tensor], mu: Tensor) -> Iterator[Tensor]:
        """Pieces of bounded size that add up to the proxy risk."""
        for x, y in zip(self.x.split(_CHUNK), self.y.split(_CHUNK), strict=True):
            yield _known_loss(layers, x, y) / len(self.x)
        for x, weight in zip(self.auxiliary.split(_CHUNK), self.weight.split(_CHUNK), strict=True):
            yield _unknown_loss(layers, x, weight) * (mu / len(self.auxiliary))
        if self.penalty is not None:
            yield self.penalty.of(layers[0])

    def batch(self, step: int) -> "Sample":
        """Consecutive rows, which are in random order already."""

        def window(size: int, *columns: Tensor) -> list[Tensor]:
            size = min(size, len(columns[0]))
            start = step * size % (len(columns[0]) - size + 1)
            return [column.narrow(0, start, size) for column in columns]

        x, y = window(KNOWN_BATCH, self.x, self.y)
        auxiliary, weight = window(AUXILIARY_BATCH, self.auxiliary, self.weight)
        return Sample(x, y, auxiliary, weight, self.penalty)

    @torch.no_grad()
    def rejected_share(self, layers: Sequence[Tensor]) -> Tensor:
        logits = forward(layers, self.x.narrow(0, 0, min(COUNTED, len(self.x))))
        known, unknown = logits.split(len(logits) - 1)
        return torch.gt(unknown, known.amax(0)).float().mean()


def next_mu(mu: Tensor, sample: Sample, layers: Sequence[Tensor], beta: float) -> Tensor:
    """Half-way, on a log scale, to βn/n′. Undamped, μ and n′ chase each other."""
    target = beta / sample.rejected_share(layers).clamp(min=1 / min(COUNTED, len(sample.x)))
    return (mu * target.clamp(mu / MAX_MU_STEP, mu * MAX_MU_STEP)).sqrt()


def new_layers(sizes: Sequence[int], seed: int, device: torch.device) -> list[Tensor]:
    """A linear head starts at zero, as its risk is convex."""
    generator = torch.Generator().manual_seed(seed)
    gain = 0.0 if len(sizes) == 2 else 2.0
    layers = [
        torch.randn(a + 1, b, generator=generator) * (gain / a) ** 0.5 for a, b in pairwise(sizes)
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
    """Fit `layers` in place and return the last μ, which adapts unless it is given."""
    current = torch.full((), mu or 1.0, device=sample.x.device)
    solve = _lbfgs if full_batch else _adam
    for _ in solve(sample, layers, current, steps):
        if mu is None:
            current.copy_(next_mu(current, sample, layers, beta))
    return current


def _adam(sample: Sample, layers: list[Tensor], mu: Tensor, steps: int) -> Iterator[None]:
    """torch's Adam as a function: making its class imports the compiler, which takes 2 seconds."""
    means, squares = ([torch.zeros_like(layer) for layer in layers] for _ in range(2))
    counts = [torch.zeros((), device=mu.device) for _ in layers]
    for step in range(steps):
        if step and step % MU_EVERY == 0:
            yield
        slopes = torch.autograd.grad(list(sample.batch(step).risk_terms(layers, mu)), layers)
        dense = [slope.contiguous() for slope in slopes]  # the fused kernel ignores strides
        with torch.no_grad():
            adam(layers, dense, means, squares, [], counts, lr=RATE * (1 - step / steps), **_ADAM)


def _backward(sample: Sample, layers: list[Tensor], mu: Tensor) -> Tensor:
    total = torch.zeros_like(mu)
    for layer in layers:
        layer.grad = None
    for term in sample.risk_terms(layers, mu):
        term.backward()
        total += term.detach()
    return total


def _lbfgs(sample: Sample, layers: list[Tensor], mu: Tensor, steps: int) -> Iterator[None]:
    for start in range(0, steps, MU_EVERY):
        if start:
            yield
        rounds = min(MU_EVERY, steps - start)
        optimiser = torch.optim.LBFGS(layers, max_iter=rounds, line_search_fn="strong_wolfe")
        optimiser.step(lambda: _backward(sample, layers, mu))
