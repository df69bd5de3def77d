"""AdamW and Muon update the weights for the presets.

They are not subclasses of `torch.optim.Optimizer`, because making one imports torch's compiler,
which takes as long as importing torch.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

# These are the coefficients of the polynomial in a Newton-Schulz step.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315


class UpdateRule:
    """An update rule has those members of a torch optimiser that training uses."""

    def __init__(self, groups: Sequence[dict[str, Any]], **defaults: Any) -> None:
        self.defaults = defaults
        self.param_groups = [defaults | group for group in groups]
        self.state: dict[Tensor, dict[str, Any]] = defaultdict(dict)

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            self._update([weight for weight in group["params"] if weight.grad is not None], group)

    def zero_grad(self) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def _update(self, weights: list[Any], group: dict[str, Any]) -> None:
        raise NotImplementedError


class AdamW(UpdateRule):
    """This rule calls the fused kernel of `torch.optim.AdamW`, and gives the same numbers."""

    def __init__(
        self,
        groups: Sequence[dict[str, Any]],
        lr: float,
        betas: tuple[float, float],
        weight_decay: float,
    ) -> None:
        super().__init__(groups, lr=lr, betas=betas, weight_decay=weight_decay, fused=True)

    def _update(self, weights: list[Any], group: dict[str, Any]) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight] = {
                    "step": torch.zeros((), device=weight.device),
                    "exp_avg": torch.zeros_like(weight),
                    "exp_avg_sq": torch.zeros_like(weight),
                }
        adamw(
            weights,
            grads=[weight.grad for weight in weights],
            exp_avgs=[self.state[weight]["exp_avg"] for weight in weights],
            exp_avg_sqs=[self.state[weight]["exp_avg_sq"] for weight in weights],
            max_exp_avg_sqs=[],
            state_steps=[self.state[weight]["step"] for weight in weights],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


class Muon(UpdateRule):
    """Muon (Jordan et al.) trains convolutions by orthogonalised Nesterov momentum.

    BatchNorm must follow each convolution. The filters' scale is then free, so they are held at
    unit norm in place of weight decay.
    """

    def __init__(
        self,
        filters: Sequence[Tensor],
        lr: float,
        momentum: float,
        orthogonal: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__([{"params": filters}], lr=lr, momentum=momentum)
        self.orthogonal = orthogonal

    def _update(self, weights: list[Any], group: dict[str, Any]) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
            velocity = self.state[weight]["velocity"].mul_(group["momentum"]).add_(weight.grad)
            ahead = weight.grad.add(velocity, alpha=group["momentum"]).permute(0, 2, 3, 1)
            update = self.orthogonal(ahead.flatten(1)).reshape(ahead.shape)
            weight.mul_(len(weight) ** 0.5 / weight.norm())
            weight.add_(update.permute(0, 3, 1, 2), alpha=-group["lr"])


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
