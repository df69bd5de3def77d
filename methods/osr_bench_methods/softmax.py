"""Score a sample by its maximum softmax probability, which is the baseline."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction


def softmax_score(logits: Array) -> Array:
    """Return 1 − max softmax(logits), as the sum of the other classes' probabilities."""
    ordered = np.sort(logits.astype(np.float64), axis=1)
    other_odds = np.exp(ordered[:, :-1] - ordered[:, -1:]).sum(axis=1)
    return np.asarray(other_odds / (1 + other_odds))


class Softmax(method.Method):
    """Maximum softmax probability (Hendrycks and Gimpel, 2017).

    Formula: the score is 1 − max softmax(logits). A sample is unknown if that maximum is below
    `threshold`.

    Departures: there are none. The score is computed from the other classes' probabilities, so that
    confident samples do not all round to the same value.
    """

    class Params(method.Params):
        threshold: float = Field(0.5, ge=0, le=1, description="lowest accepted probability")

    def predict(self, inputs: Inputs) -> Prediction:
        score = softmax_score(inputs.logits)
        return Prediction(inputs.logits.argmax(axis=1), score, 1 - score < self.params.threshold)
