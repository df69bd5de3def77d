"""Score a sample with a Gaussian for each class, where all classes share one covariance."""

from collections.abc import Callable

import numpy as np

from osr_bench.method import Array, Inputs, Method, Prediction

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


def squared_distances(x: Array, means: Array, whitener: Array) -> Array:
    """Return the squared Mahalanobis distance from each sample to each class mean."""
    z = x @ whitener
    centres = means @ whitener
    squares = np.einsum("ij,ij->i", z, z)[:, None] - 2 * z @ centres.T + (centres**2).sum(axis=1)
    return np.asarray(np.maximum(squares, 0))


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

    def predict(self, inputs: Inputs) -> Prediction:
        squares = squared_distances(inputs.embeddings, self.means, self.whitener)
        return Prediction(inputs.logits.argmax(axis=1), squares.min(axis=1))
