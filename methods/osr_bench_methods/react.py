"""Rectified activations."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction
from osr_bench_methods.energy import energy


class React(method.Method):
    """ReAct (Sun, Guo and Li, 2021): the energy score after large activations are clipped.

    Formula: score = −log Σ exp(W min(f, c) + b), where c is the `quantile` of all entries of the
    training embeddings f. It has no rule of its own.

    Departures: the label is the unclipped backbone's.
    """

    class Params(method.Params):
        quantile: float = Field(
            0.9, gt=0, le=1, description="of the activations, where they are cut"
        )

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        self.weight, self.bias = (array.astype(np.float32) for array in last_layer(self.network))
        values = train.embeddings.ravel()
        rank = round(self.params.quantile * (len(values) - 1))
        self.ceiling = float(np.partition(values, rank)[rank])

    def predict(self, inputs: Inputs) -> Prediction:
        logits = np.minimum(inputs.embeddings, self.ceiling) @ self.weight.T + self.bias
        return Prediction(inputs.logits.argmax(axis=1), energy(logits))
