"""The softmax baseline."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction


def doubt(logits: Array) -> Array:
    """1 − max softmax."""
    ordered = np.sort(logits.astype(np.float64), axis=1)
    others = np.exp(ordered[:, :-1] - ordered[:, -1:]).sum(axis=1)
    return np.asarray(others / (1 + others))


class Softmax(method.Method):
    """Maximum softmax probability (Hendrycks and Gimpel, 2017).

    Formula: score = 1 − max softmax(logits). Unknown if that maximum is below `threshold`.

    Departures: none. The score is computed from the other classes' probabilities, so that
    confident samples do not all round to the same value.
    """

    class Params(method.Params):
        threshold: float = Field(0.5, ge=0, le=1, description="lowest accepted probability")

    def predict(self, inputs: Inputs) -> Prediction:
        score = doubt(inputs.logits)
        return Prediction(inputs.logits.argmax(axis=1), score, 1 - score < self.params.threshold)
