"""Score a sample by its maximum logit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from osr_bench.method import Batch, Method, Prediction

if TYPE_CHECKING:
    from torch import Tensor


class MaxLogit(Method):
    """Maximum logit score (Vaze et al., 2022).

    Formula: the score is −max(logits). The method has no rejection rule of its own.

    Departures: the network is the shared backbone, which is trained without the paper's 600 epochs
    and RandAugment.
    """

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        largest, label = batch.logits.max(1)
        return Prediction(label, -largest)
