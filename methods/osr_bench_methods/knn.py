"""The distance to the k-th nearest training sample."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction

BLOCK = 1 << 24  # similarities held at once


def unit(x: Array) -> Array:
    return np.asarray(x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12), np.float32)


def kth_distance(x: Array, bank: Array, k: int) -> Array:
    """`bank` holds unit vectors."""
    x, k, rows = unit(x), min(k, len(bank)), max(BLOCK // len(bank), 1)
    similarity = np.empty(len(x))
    for start in range(0, len(x), rows):
        block = x[start : start + rows] @ bank.T
        block.partition(-k, axis=1)
        similarity[start : start + rows] = block[:, -k]
    return np.sqrt(np.maximum(2 - 2 * similarity, 0))


class Knn(method.Method):
    """Deep nearest neighbours (Sun et al., 2022).

    Formula: score = the Euclidean distance from the normalised embedding to its k-th nearest
    normalised training embedding. It has no rule of its own.

    Departures: the backbone is trained with cross-entropy, not contrastively. The search is exact.
    """

    class Params(method.Params):
        k: int = Field(50, ge=1, description="which neighbour")

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.bank = unit(train.embeddings)

    def predict(self, inputs: Inputs) -> Prediction:
        score = kth_distance(inputs.embeddings, self.bank, self.params.k)
        return Prediction(inputs.logits.argmax(axis=1), score)
