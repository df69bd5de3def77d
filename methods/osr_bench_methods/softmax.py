"""Score a sample by its maximum softmax probability, which is the baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Prediction

if TYPE_CHECKING:
    from torch import Tensor


def softmax_score(logits: Tensor) -> Tensor:
    """Return 1 − max softmax(logits), as the sum of the other classes' probabilities."""
    largest, label = logits.max(1, keepdim=True)
    odds = (logits.double() - largest.double()).exp()
    other_odds = odds.scatter(1, label, 0).sum(1)
    return other_odds / (1 + other_odds)


class Softmax(method.Method):
    """Maximum softmax probability (Hendrycks and Gimpel, 2017).

    Formula: the score is 1 − max softmax(logits). A sample is unknown if that maximum is below
    `threshold`.

    Departures: there are none. The score is computed from the other classes' probabilities, so that
    confident samples do not all round to the same value.
    """

    class Params(method.Params):
        threshold: float = Field(0.5, ge=0, le=1, description="lowest accepted probability")

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        score = softmax_score(batch.logits)
        return Prediction(batch.logits.argmax(1), score, 1 - score < self.params.threshold)
