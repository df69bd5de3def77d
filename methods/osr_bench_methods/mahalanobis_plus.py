"""Score a sample by the Mahalanobis distance between unit-length embeddings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Batch, Inputs, Prediction
from osr_bench_methods.mahalanobis import class_moments, squared_distances, whitener_of
from osr_bench_methods.rmds import background_gaussian
from osr_bench_methods.tensors import lengths

if TYPE_CHECKING:
    from torch import Tensor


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

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        h = batch.embeddings.double()
        h = h / lengths(h)[:, None]
        score = squared_distances(batch, h, self.means, self.whitener).amin(1)
        if self.params.relative:
            score = score - squared_distances(batch, h, *self.background)[:, 0]
        return Prediction(batch.logits.argmax(1), score)
