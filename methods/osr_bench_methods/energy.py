"""Score a sample by the energy of its logits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Prediction

if TYPE_CHECKING:
    from torch import Tensor


class Energy(method.Method):
    """Energy score (Liu et al., 2020).

    Formula: the score is −T log Σ exp(logits / T). The method has no rejection rule of its own.

    Departures: there are none. This is the paper's variant without fine-tuning on outliers.
    """

    class Params(method.Params):
        temperature: float = Field(1.0, gt=0, description="T: divides the logits")

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        temperature = self.params.temperature
        score = -temperature * (batch.logits / temperature).logsumexp(1)
        return Prediction(batch.logits.argmax(1), score)
