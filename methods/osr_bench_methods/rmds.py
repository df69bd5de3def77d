"""Score a sample by its Mahalanobis distance to a class, relative to its distance to all data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array, Batch, Inputs, Method, Prediction
from osr_bench_methods.mahalanobis import class_moments, squared_distances, whitener_of

if TYPE_CHECKING:
    from torch import Tensor


def background_gaussian(means: Array, pooled: Array, y: Array) -> tuple[Array, Array]:
    """Return the mean of all samples, as a row, and the whitener of their covariance.

    That covariance follows from the class means and the pooled covariance, by the law of total
    covariance.
    """
    shares = np.bincount(y, minlength=len(means)) / len(y)
    centre = shares @ means
    offsets = means - centre
    return centre[None], whitener_of(pooled + offsets.T * shares @ offsets)


class Rmds(Method):
    """Relative Mahalanobis distance (Ren et al., 2021).

    Formula: d_k is the embedding's squared Mahalanobis distance to class k under the pooled
    covariance. d_0 is its squared distance to one Gaussian of all training embeddings. The score is
    min_k d_k − d_0. The method has no rejection rule of its own.

    Departures: each covariance gets a ridge of 1e-6 times its mean variance. The label is the
    backbone's.
    """

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.means, pooled = class_moments(train.embeddings, train.y, self.task.n_classes)
        self.whitener = whitener_of(pooled)
        self.background = background_gaussian(self.means, pooled, train.y)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        h = batch.embeddings.double()
        nearest = squared_distances(batch, h, self.means, self.whitener).amin(1)
        score = nearest - squared_distances(batch, h, *self.background)[:, 0]
        return Prediction(batch.logits.argmax(1), score)
