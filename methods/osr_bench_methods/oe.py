"""Outlier exposure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from osr_bench import method
from osr_bench.method import Step
from osr_bench_methods.retrained import Retrained

if TYPE_CHECKING:
    from torch import Tensor


class OutlierExposure(Retrained):
    """Outlier exposure (Hendrycks, Mazeika and Dietterich, 2019). It needs `--auxiliary`.

    Formula: known samples and outliers share one forward pass. The loss is the known samples'
    cross-entropy + λ × the outliers' mean of log Σ exp(z) − mean(z), for the logits z.
    score = 1 − max softmax(z). It has no rule of its own.

    Departures: it trains from scratch, with the backbone's network and schedule, and with OpenOOD's
    100 epochs for colour images under `paper`. Outliers are drawn with replacement.
    """

    class Params(method.Params):
        weight: float = Field(0.5, ge=0, description="λ")
        ratio: float = Field(2.0, gt=0, le=16, description="outliers for each known sample")

    needs = ("auxiliary",)

    def training_step(self, network: Any, x: Tensor, y: Tensor, step: Step) -> Tensor:
        import torch

        outliers = step.auxiliary(max(round(self.params.ratio * len(x)), 1))
        known, other = network(torch.cat([x, outliers]))["logits"].split([len(x), len(outliers)])
        unevenness = (other.logsumexp(1) - other.mean(1)).mean()
        loss: Tensor = torch.nn.functional.cross_entropy(known, y) + self.params.weight * unevenness
        step.update(loss)
        return loss
