"""The Mahalanobis distance to a class, relative to that to all of the data."""

import numpy as np

from osr_bench.method import Array, Inputs, Method, Prediction
from osr_bench_methods.mahalanobis import moments, squared_distances, whitener_of


def one_gaussian(means: Array, pooled: Array, y: Array) -> tuple[Array, Array]:
    """The mean of all samples, as a row, and their whitener, by the law of total covariance."""
    shares = np.bincount(y, minlength=len(means)) / len(y)
    apart = means - (centre := shares @ means)
    return centre[None], whitener_of(pooled + apart.T * shares @ apart)


class Rmds(Method):
    """Relative Mahalanobis distance (Ren et al., 2021).

    Formula: d_k is the embedding's squared Mahalanobis distance to class k under the pooled
    covariance, and d_0 that to one Gaussian of all training embeddings. score = min_k d_k − d_0. It
    has no rule of its own.

    Departures: each covariance gets a ridge of 1e-6 times its mean variance. The label is the
    backbone's.
    """

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.means, pooled = moments(train.embeddings, train.y, self.task.n_classes)
        self.whitener = whitener_of(pooled)
        self.background = one_gaussian(self.means, pooled, train.y)

    def predict(self, inputs: Inputs) -> Prediction:
        h = inputs.embeddings.astype(np.float64)
        nearest = squared_distances(h, self.means, self.whitener).min(axis=1)
        score = nearest - squared_distances(h, *self.background)[:, 0]
        return Prediction(inputs.logits.argmax(axis=1), score)
