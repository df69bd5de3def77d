"""The Mahalanobis distance between unit-length embeddings."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.mahalanobis import moments, squared_distances, whitener_of
from osr_bench_methods.rmds import one_gaussian


def _direction(x: Array) -> Array:
    x = x.astype(np.float64)
    return np.asarray(x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12))


class MahalanobisPlus(method.Method):
    """Mahalanobis++ (Müller and Hein, 2025): `mahalanobis` on embeddings of unit length.

    Formula: every embedding is divided by its length. score = the least squared distance to a class
    mean under the pooled covariance, in float64. It has no rule of its own.

    Departures: the covariance gets a ridge of 1e-6 times its mean variance. The label is the
    backbone's.
    """

    class Params(method.Params):
        relative: bool = Field(False, description="subtract the distance to all data, as rmds does")

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.means, pooled = moments(train.embeddings, train.y, self.task.n_classes, _direction)
        self.whitener = whitener_of(pooled)
        if self.params.relative:
            self.background = one_gaussian(self.means, pooled, train.y)

    def predict(self, inputs: Inputs) -> Prediction:
        h = _direction(inputs.embeddings)
        score = squared_distances(h, self.means, self.whitener).min(axis=1)
        if self.params.relative:
            score -= squared_distances(h, *self.background)[:, 0]
        return Prediction(inputs.logits.argmax(axis=1), score)
