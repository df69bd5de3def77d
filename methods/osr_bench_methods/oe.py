"""Train a classifier with outlier exposure."""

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

    Formula: known samples and outliers share one forward pass. For the logits z, the loss is the
    known samples' cross-entropy + λ × the outliers' mean of log Σ exp(z) − mean(z). The score is
    1 − max softmax(z). The method has no rejection rule of its own.

    Departures: the network is trained from scratch, with the backbone's architecture and schedule.
    Under the preset `paper`, colour images get OpenOOD's 100 epochs. Outliers are drawn with
    replacement.
    """

    class Params(method.Params):
        weight: float = Field(0.5, ge=0, description="λ: weight of the outliers' loss")
        ratio: float = Field(2.0, gt=0, le=16, description="outliers for each known sample")

    needs = ("auxiliary",)

    def training_step(self, network: Any, x: Tensor, y: Tensor, step: Step) -> Tensor:
        import torch

        outliers = step.auxiliary(max(round(self.params.ratio * len(x)), 1))
        logits = network(torch.cat([x, outliers]))["logits"]
        known_logits, outlier_logits = logits.split([len(x), len(outliers)])
        outlier_loss = (outlier_logits.logsumexp(1) - outlier_logits.mean(1)).mean()
        known_loss = torch.nn.functional.cross_entropy(known_logits, y)
        loss: Tensor = known_loss + self.params.weight * outlier_loss
        step.update(loss)
        return loss
