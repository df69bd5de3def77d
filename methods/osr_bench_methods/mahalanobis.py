"""Class-conditional Gaussians with one covariance."""

from collections.abc import Callable

import numpy as np

from osr_bench.method import Array, Inputs, Method, Prediction

RIDGE = 1e-6  # of the mean variance; dead units make the covariance singular


def moments(
    x: Array, y: Array, n_classes: int, change: Callable[[Array], Array] = lambda x: x
) -> tuple[Array, Array]:
    """The class means and the pooled covariance. `change` gets one class's rows at a time."""
    means, scatter = np.zeros((n_classes, x.shape[1])), np.zeros((x.shape[1],) * 2)
    for label in np.unique(y):
        members = change(x[y == label])
        means[label] = members.mean(axis=0, dtype=np.float64)
        members -= means[label].astype(members.dtype)
        scatter += members.T @ members
    return means, scatter / len(x)


def whitener_of(covariance: Array) -> Array:
    """A matrix W with W Wᵀ the inverse."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(np.maximum(variances, 0) + RIDGE * variances.mean() + 1e-30))


def tied_gaussians(x: Array, y: Array, n_classes: int) -> tuple[Array, Array]:
    """The class means, and the whitener of the pooled covariance."""
    means, covariance = moments(x, y, n_classes)
    return means, whitener_of(covariance)


def squared_distances(x: Array, means: Array, whitener: Array) -> Array:
    """From each sample to each class."""
    z, centres = x @ whitener, means @ whitener
    squares = np.einsum("ij,ij->i", z, z)[:, None] - 2 * z @ centres.T + (centres**2).sum(axis=1)
    return np.asarray(np.maximum(squares, 0))


class Mahalanobis(Method):
    """Mahalanobis distance (Lee et al., 2018).

    Formula: score = min_k (f − m_k)ᵀ Σ⁻¹ (f − m_k), for the embedding f, the class means m_k and
    their pooled covariance Σ. It has no rule of its own.

    Departures: the last layer alone, with no input perturbation, since the paper tunes both its
    layer weights and that perturbation on outliers. The label is the backbone's.
    """

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.means, self.whitener = tied_gaussians(train.embeddings, train.y, self.task.n_classes)

    def predict(self, inputs: Inputs) -> Prediction:
        squares = squared_distances(inputs.embeddings, self.means, self.whitener)
        return Prediction(inputs.logits.argmax(axis=1), squares.min(axis=1))
