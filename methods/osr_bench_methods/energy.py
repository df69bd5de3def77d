"""The energy score."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction


def energy(logits: Array) -> Array:
    """−log Σ exp. With the classes first, few of them are summed along the samples."""
    by_class = logits.T.copy()
    by_class -= (top := by_class.max(axis=0))
    return np.asarray(-top - np.log(np.exp(by_class, out=by_class).sum(axis=0)))


class Energy(method.Method):
    """Energy score (Liu et al., 2020).

    Formula: score = −T log Σ exp(logits / T). It has no rule of its own.

    Departures: none; this is the form without fine-tuning on outliers.
    """

    class Params(method.Params):
        temperature: float = Field(1.0, gt=0, description="T")

    def predict(self, inputs: Inputs) -> Prediction:
        temperature = self.params.temperature
        return Prediction(
            inputs.logits.argmax(axis=1), temperature * energy(inputs.logits / temperature)
        )
