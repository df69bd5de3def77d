"""Train a classifier on normalised logits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from osr_bench import method
from osr_bench_methods.retrained import Retrained

if TYPE_CHECKING:
    from torch import Tensor


class LogitNorm(Retrained):
    """LogitNorm (Wei et al., 2022): training cannot gain confidence by lengthening the logits.

    Formula: for the logits z, the loss is the cross-entropy of z / (τ (‖z‖₂ + 1e-7)). The score is
    1 − max softmax(z). The method has no rejection rule of its own.

    Departures: τ is not tuned. The network and the schedule are the backbone's. Under the preset
    `paper`, colour images get OpenOOD's 100 epochs.
    """

    class Params(method.Params):
        temperature: float = Field(0.04, gt=0, description="τ: divides the normalised logits")

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        from torch.nn.functional import cross_entropy

        logits = network(x)["logits"]
        lengths = logits.norm(dim=1, keepdim=True) + 1e-7
        return cross_entropy(logits / (self.params.temperature * lengths), y)
