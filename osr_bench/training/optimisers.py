"""Build a recipe's optimisers, and set their learning rates by its schedule."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from osr_bench.errors import choose
from osr_bench.layers import ConvUnit
from osr_bench.recipe import Recipe

RECIPE = "recipe"  # This name sets the recipe's optimisers apart from a method's own optimisers.
BIAS_BOOST = 10  # Without a learnt scale, BatchNorm's bias must move faster than other weights.

# These are the coefficients of the polynomial in a Newton-Schulz step.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315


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
    """Take the steps of `orthogonalise` on the small Gram matrix.

    This form needs about half the arithmetic, but suits only float32.
    """
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-7)
    gram = x @ x.T
    all_steps = step = _newton_schulz_step(gram)
    for _ in range(2):
        gram = step @ gram @ step
        step = _newton_schulz_step(gram)
        all_steps = step @ all_steps
    orthogonal: Tensor = all_steps @ x
    return orthogonal.T if tall else orthogonal


def _newton_schulz_step(gram: Tensor) -> Tensor:
    """Return the matrix by which one step multiplies x, where `gram` is x @ x.T."""
    step = torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
    step.diagonal().add_(LINEAR)
    return step


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al.) trains convolutions by orthogonalised Nesterov momentum.

    BatchNorm must follow each convolution. The filters' scale is then free, so they are held at
    unit norm in place of weight decay.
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
    """This class steps the recipe's one or two torch optimisers, and a method's own optimisers.

    Attributes:
        named: The torch optimisers under each name: `RECIPE`, or a name that the method chose.
        parts: All the torch optimisers, in the order in which a checkpoint numbers them.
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

    def _chosen(self, names: Sequence[str]) -> list[torch.optim.Optimizer]:
        checked_names = (choose("optimiser", name, self.named) for name in names or self.named)
        return [part for name in checked_names for part in self.named[name]]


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
    return _muon_and_adamw(network, parameters, recipe, bfloat16)


def _muon_and_adamw(
    network: nn.Module, parameters: list[nn.Parameter], recipe: Recipe, bfloat16: bool
) -> list[torch.optim.Optimizer]:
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
    adam = torch.optim.AdamW(
        groups, recipe.adam_lr, (0.85, 0.99), weight_decay=recipe.weight_decay, fused=True
    )
    if not filters:
        return [adam]

    def orthogonal(matrix: Tensor) -> Tensor:
        if bfloat16:
            return orthogonalise(matrix.bfloat16())
        return orthogonalise_by_gram(matrix.float())

    return [adam, Muon(filters, recipe.lr, recipe.momentum, orthogonal)]
