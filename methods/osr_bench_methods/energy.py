"""Score a sample by the energy of its logits."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction


def energy(logits: Array) -> Array:
    """Return −log Σ exp(logits) for each sample."""
    # With the classes first, a sum over few classes vectorises along the samples.
    by_class = logits.T.copy()
    largest = by_class.max(axis=0)
    by_class -= largest
    return np.asarray(-largest - np.log(np.exp(by_class, out=by_class).sum(axis=0)))


class Energy(method.Method):
    """Energy score (Liu et al., 2020).

    Formula: the score is −T log Σ exp(logits / T). The method has no rejection rule of its own.

    Departures: there are none. This is the paper's variant without fine-tuning on outliers.
    """

    class Params(method.Params):
        temperature: float = Field(1.0, gt=0, description="T: divides the logits")

    def predict(self, inputs: Inputs) -> Prediction:
        temperature = self.params.temperature
        score = temperature * energy(inputs.logits / temperature)
        return Prediction(inputs.logits.argmax(axis=1), score)
