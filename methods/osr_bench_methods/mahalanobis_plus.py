"""Score a sample by the Mahalanobis distance between unit-length embeddings."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.mahalanobis import class_moments, squared_distances, whitener_of
from osr_bench_methods.rmds import background_gaussian


def _directions(x: Array) -> Array:
    """Return each row divided by its length, in float64."""
    x = x.astype(np.float64)
    return np.asarray(x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12))


class MahalanobisPlus(method.Method):
    """Mahalanobis++ (Müller and Hein, 2025): `mahalanobis` on embeddings of unit length.

    Formula: every embedding is divided by its length. The score is the least squared distance to a
    class mean under the pooled covariance, computed in float64. The method has no rejection rule of
    its own.

    Departures: the covariance gets a ridge of 1e-6 times its mean variance. The label is the
    backbone's.
    """

    class Params(method.Params):
        relative: bool = Field(False, description="subtract the distance to all data, as rmds does")

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.means, pooled = class_moments(
            train.embeddings, train.y, self.task.n_classes, _directions
        )
        self.whitener = whitener_of(pooled)
        if self.params.relative:
            self.background = background_gaussian(self.means, pooled, train.y)

    def predict(self, inputs: Inputs) -> Prediction:
        h = _directions(inputs.embeddings)
        score = squared_distances(h, self.means, self.whitener).min(axis=1)
        if self.params.relative:
            score -= squared_distances(h, *self.background)[:, 0]
        return Prediction(inputs.logits.argmax(axis=1), score)
