"""Optimisers and learning-rate schedules."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from osr_bench.errors import choose
from osr_bench.layers import ConvUnit
from osr_bench.recipe import Recipe

RECIPE = "recipe"  # the name of its optimisers, beside a method's own
BIAS_BOOST = 10  # without a learnt scale, BatchNorm's bias must move faster than other weights

LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315  # of a Newton-Schulz step


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1, by three quintic Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC), x, beta=LINEAR)
    return x.T if tall else x


def orthogonalise_by_gram(matrix: Tensor) -> Tensor:
    """The same steps on the small Gram matrix: about half the arithmetic, but for float32 alone."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-7)
    gram, total = x @ x.T, None
    for last in (False, False, True):
        step = torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        step.diagonal().add_(LINEAR)
        total = step if total is None else step @ total
        gram = gram if last else step @ gram @ step
    assert total is not None
    found: Tensor = total @ x
    return found.T if tall else found


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum (Jordan et al.) for convolutions that BatchNorm follows.

    Their scale is free, so filters are held at unit norm in place of weight decay.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float,
        orthogonal: Callable[[Tensor], Tensor],
    ):
        super().__init__(parameters, {"lr": lr, "momentum": momentum})
        self.orthogonal = orthogonal

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].mul_(group["momentum"]).add_(weight.grad)
                ahead = weight.grad.add(velocity, alpha=group["momentum"]).permute(0, 2, 3, 1)
                update = self.orthogonal(ahead.flatten(1)).reshape(ahead.shape)
                weight.mul_(len(weight) ** 0.5 / weight.norm())
                weight.add_(update.permute(0, 3, 1, 2), alpha=-group["lr"])


def rate(recipe: Recipe, step: int, per_epoch: int) -> float:
    """The learning rate at a step, as a share of its peak."""
    total = recipe.epochs * per_epoch
    rising = recipe.warmup * total
    if step + 1 < rising:
        return (step + 1) / rising
    done = max(step - rising, 0) / (total - rising)
    return {
        "linear": 1 - done,
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "halving": 0.5 ** (step // per_epoch // recipe.halve_every),
        "constant": 1.0,
    }[recipe.schedule]


class Optimiser:
    """The one or two torch optimisers that a recipe asks for, and a method's own, by name."""

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        *,
        bfloat16: bool,
        own: Mapping[str, torch.optim.Optimizer] | None = None,
    ) -> None:
        if RECIPE in (own := own or {}):
            raise ValueError(f"{RECIPE!r} is the name of the recipe's optimiser. Choose another.")
        self.parameters = dict(network.named_parameters())
        taken = set(_weights_of(own.values()))
        if not taken <= set(self.parameters.values()):
            raise ValueError("An optimiser trains weights that are no part of the network.")
        rest = [p for p in self.parameters.values() if p.requires_grad and p not in taken]
        scheduled = _build(network, rest, recipe, bfloat16) if rest else []
        self.named = {RECIPE: scheduled} | {name: [part] for name, part in own.items()}
        self.parts = self._chosen(())
        self.peaks = [(g, g["lr"]) for part in scheduled for g in part.param_groups]

    def weights(self, names: Sequence[str]) -> list[Tensor]:
        """Those that these optimisers train. No name means all of them."""
        return [weight for weight in _weights_of(self._chosen(names)) if weight.requires_grad]

    def step(self, share: float, names: Sequence[str] = ()) -> None:
        """`share` is that of the recipe's peak rate."""
        for group, peak in self.peaks:
            group["lr"] = peak * share
        for part in (parts := self._chosen(names)):
            part.step()
        for part in parts:
            part.zero_grad()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{index}/{name}/{key}": torch.as_tensor(value)
            for index, part in enumerate(self.parts)
            for name, weight in self.parameters.items()
            for key, value in part.state.get(weight, {}).items()
            if value is not None
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for path, value in state.items():
            index, name, key = path.split("/")
            part, weight = self.parts[int(index)], self.parameters[name]
            if key != "step" and value.shape == weight.shape:
                # Fused kernels walk memory in order, so the state must have its weight's strides.
                value = torch.empty_like(weight).copy_(value)
            elif value.ndim or part.defaults.get("fused") or part.defaults.get("capturable"):
                value = value.to(weight.device)
            part.state[weight][key] = value

    def _chosen(self, names: Sequence[str]) -> list[torch.optim.Optimizer]:
        spelt = (choose("optimiser", name, self.named) for name in names or self.named)
        return [part for name in spelt for part in self.named[name]]


def _weights_of(parts: Iterable[torch.optim.Optimizer]) -> list[Tensor]:
    return [weight for part in parts for group in part.param_groups for weight in group["params"]]


def _build(
    network: nn.Module, parameters: list[nn.Parameter], recipe: Recipe, bfloat16: bool
) -> list[torch.optim.Optimizer]:
    common: dict[str, Any] = {"weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(parameters, recipe.lr, recipe.momentum, **common)]
    if recipe.optimizer == "adamw":
        return [torch.optim.AdamW(parameters, recipe.lr, (recipe.momentum, 0.999), **common)]
    trained = set(parameters)
    units = [m for m in network.modules() if isinstance(m, ConvUnit) and m.conv.weight in trained]
    if not units:
        warnings.warn(
            "Muon trains the built-in convolutions alone, and this network has none. So `lr` has "
            f"no effect, and AdamW trains it at adam_lr={recipe.adam_lr:g}. Set optimizer=adamw.",
            stacklevel=1,
        )
    filters = [unit.conv.weight for unit in units]
    biases = [unit.norm.bias for unit in units if unit.airbench and unit.norm is not None]
    taken = {*filters, *biases}
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in parameters if weight not in taken]},
        {"params": biases, "lr": BIAS_BOOST * recipe.adam_lr},
    ]
    adam = torch.optim.AdamW(groups, recipe.adam_lr, (0.85, 0.99), **common)

    def orthogonal(matrix: Tensor) -> Tensor:
        if bfloat16:
            return orthogonalise(matrix.bfloat16())
        return orthogonalise_by_gram(matrix.float())

    return [adam, Muon(filters, recipe.lr, recipe.momentum, orthogonal)] if filters else [adam]
