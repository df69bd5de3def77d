"""Score a sample with a Gaussian for each class, where all classes share one covariance."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array, Batch, Inputs, Method, Prediction

if TYPE_CHECKING:
    from torch import Tensor

# Dead units make a covariance singular, so this share of the mean variance is added to it.
RIDGE = 1e-6


def class_moments(
    x: Array, y: Array, n_classes: int, transform: Callable[[Array], Array] = lambda x: x
) -> tuple[Array, Array]:
    """Return the class means and the pooled covariance.

    `transform` is first applied to the rows, one class at a time.
    """
    width = x.shape[1]
    means = np.zeros((n_classes, width))
    scatter = np.zeros((width, width))
    for label in np.unique(y):
        members = transform(x[y == label])
        means[label] = members.mean(axis=0, dtype=np.float64)
        members -= means[label].astype(members.dtype)
        scatter += members.T @ members
    return means, scatter / len(x)


def whitener_of(covariance: Array) -> Array:
    """Return a matrix W for which W Wᵀ is the inverse of the covariance, with its ridge."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(np.maximum(variances, 0) + RIDGE * variances.mean() + 1e-30))


def tied_gaussians(x: Array, y: Array, n_classes: int) -> tuple[Array, Array]:
    """Return the class means, and the whitener of the pooled covariance."""
    means, covariance = class_moments(x, y, n_classes)
    return means, whitener_of(covariance)


def squared_distances(batch: Batch, x: Tensor, means: Array, whitener: Array) -> Tensor:
    """Return the squared Mahalanobis distance from each row of `x` to each mean, in float64."""
    z = x.double() @ batch.tensor(whitener)
    centres = batch.tensor(means @ whitener)
    squares = z.square().sum(1, keepdim=True) - 2 * (z @ centres.T) + centres.square().sum(1)
    return squares.clamp(min=0)


class Mahalanobis(Method):
    """Mahalanobis distance (Lee et al., 2018).

    Formula: for the embedding f, the class means m_k and the pooled covariance Σ, the score is
    min_k (f − m_k)ᵀ Σ⁻¹ (f − m_k). The method has no rejection rule of its own.

    Departures: only the last layer is read, and the input is not perturbed, because the paper tunes
    both its layer weights and its perturbation on outliers. The covariance gets a ridge of 1e-6
    times its mean variance. The label is the backbone's.
    """

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.means, self.whitener = tied_gaussians(train.embeddings, train.y, self.task.n_classes)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        squares = squared_distances(batch, batch.embeddings, self.means, self.whitener)
        return Prediction(batch.logits.argmax(1), squares.amin(1))
