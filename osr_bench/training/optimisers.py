"""Build a recipe's optimisers, and set their learning rates by its schedule."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from osr_bench.errors import choose
from osr_bench.layers import ConvUnit
from osr_bench.recipe import Recipe
from osr_bench.training.update_rules import (
    AdamW,
    Muon,
    UpdateRule,
    orthogonalise,
    orthogonalise_by_gram,
)

RECIPE = "recipe"  # This name sets the recipe's optimisers apart from a method's own optimisers.
BIAS_BOOST = 10  # Without a learnt scale, BatchNorm's bias must move faster than other weights.

AnyOptimiser = torch.optim.Optimizer | UpdateRule


def rate(recipe: Recipe, step: int, per_epoch: int) -> float:
    """Return the learning rate at a step, as a share of the peak rate."""
    total_steps = recipe.epochs * per_epoch
    warmup_steps = recipe.warmup * total_steps
    if step + 1 < warmup_steps:
        return (step + 1) / warmup_steps
    done = max(step - warmup_steps, 0) / (total_steps - warmup_steps)
    return {
        "linear": 1 - done,
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "halving": 0.5 ** (step // per_epoch // recipe.halve_every),
        "constant": 1.0,
    }[recipe.schedule]


class Optimiser:
    """This class steps the recipe's one or two optimisers, and a method's own optimisers.

    Attributes:
        named: The optimisers under each name: `RECIPE`, or a name that the method chose.
        parts: All the optimisers, in the order in which a checkpoint numbers them.
        peaks: Each parameter group that follows the recipe's schedule, with its peak rate.
    """

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        *,
        bfloat16: bool,
        method_optimisers: Mapping[str, torch.optim.Optimizer] | None = None,
    ) -> None:
        method_optimisers = method_optimisers or {}
        if RECIPE in method_optimisers:
            raise ValueError(f"{RECIPE!r} is the name of the recipe's optimiser. Choose another.")
        self.parameters = dict(network.named_parameters())
        method_weights = set(_weights_of(method_optimisers.values()))
        if not method_weights <= set(self.parameters.values()):
            raise ValueError("An optimiser trains weights that are no part of the network.")
        rest = [p for p in self.parameters.values() if p.requires_grad and p not in method_weights]
        scheduled = _build(network, rest, recipe, bfloat16) if rest else []
        self.named = {RECIPE: scheduled}
        for name, part in method_optimisers.items():
            self.named[name] = [part]
        self.parts = self._chosen(())
        self.peaks = [(g, g["lr"]) for part in scheduled for g in part.param_groups]

    def weights(self, names: Sequence[str]) -> list[Tensor]:
        """Return the weights that the named optimisers train. No names means all optimisers."""
        return [weight for weight in _weights_of(self._chosen(names)) if weight.requires_grad]

    def step(self, share: float, names: Sequence[str] = ()) -> None:
        """Step the named optimisers, or all of them, and clear their gradients.

        The recipe's optimisers run at `share` of their peak rate.
        """
        for group, peak in self.peaks:
            group["lr"] = peak * share
        parts = self._chosen(names)
        for part in parts:
            part.step()
        for part in parts:
            part.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """Return the optimisers' state, under names of the form OPTIMISER/WEIGHT/KEY."""
        tensors = {}
        for index, part in enumerate(self.parts):
            for name, weight in self.parameters.items():
                for key, value in part.state.get(weight, {}).items():
                    if value is not None:
                        tensors[f"{index}/{name}/{key}"] = torch.as_tensor(value)
        return tensors

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Load the tensors that `state` returned."""
        for path, value in state.items():
            index, name, key = path.split("/")
            part, weight = self.parts[int(index)], self.parameters[name]
            if key != "step" and value.shape == weight.shape:
                # Fused kernels walk memory in order, so the state must have its weight's strides.
                value = torch.empty_like(weight).copy_(value)
            elif value.ndim or part.defaults.get("fused") or part.defaults.get("capturable"):
                value = value.to(weight.device)
            part.state[weight][key] = value

    def _chosen(self, names: Sequence[str]) -> list[AnyOptimiser]:
        checked_names = (choose("optimiser", name, self.named) for name in names or self.named)
        return [part for name in checked_names for part in self.named[name]]


def _weights_of(parts: Iterable[AnyOptimiser]) -> list[Tensor]:
    return [weight for part in parts for group in part.param_groups for weight in group["params"]]


def _build(
    network: nn.Module, parameters: list[nn.Parameter], recipe: Recipe, bfloat16: bool
) -> list[AnyOptimiser]:
    lr, momentum, decay = recipe.lr, recipe.momentum, recipe.weight_decay
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(parameters, lr, momentum, weight_decay=decay, fused=True)]
    if recipe.optimizer == "adamw":
        return [AdamW([{"params": parameters}], lr, (momentum, 0.999), decay)]
    return _muon_and_adamw(network, parameters, recipe, bfloat16)


def _muon_and_adamw(
    network: nn.Module, parameters: list[nn.Parameter], recipe: Recipe, bfloat16: bool
) -> list[AnyOptimiser]:
    """Return AdamW for most weights, and Muon for the filters of any `ConvUnit`."""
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
    filters_and_biases = {*filters, *biases}
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in parameters if weight not in filters_and_biases]},
        {"params": biases, "lr": BIAS_BOOST * recipe.adam_lr},
    ]
    adam = AdamW(groups, recipe.adam_lr, (0.85, 0.99), recipe.weight_decay)
    if not filters:
        return [adam]

    def orthogonal(matrix: Tensor) -> Tensor:
        if bfloat16:
            return orthogonalise(matrix.bfloat16())
        return orthogonalise_by_gram(matrix.float())

    return [adam, Muon(filters, recipe.lr, recipe.momentum, orthogonal)]
