"""Compute the statistics and limits of CGDL's latent test.

The test compares distances, because the densities that the authors compare underflow.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array

if TYPE_CHECKING:
    from torch import Tensor

DRAWS = 200_000  # The size of a box is estimated from this many random points.


def fit_gaussian(z: Array) -> tuple[Array, Array, Array]:
    """Return the mean, the covariance Σ, and a whitener W for which W Wᵀ is Σ's pseudo-inverse."""
    mean = z.mean(axis=0, dtype=np.float64)
    covariance = (z - mean).T @ (z - mean) / max(len(z) - 1, 1)
    variances, axes = np.linalg.eigh(covariance)
    usable = variances > 1e-10 * variances[-1]
    # An axis without variance becomes a column of zeros.
    whitener = axes * usable / np.sqrt(np.where(usable, variances, 1))
    return mean, covariance, whitener


def distance(z: Tensor, mean: Tensor, whitener: Tensor) -> Tensor:
    """Return the squared Mahalanobis distance of each row of `z` to the mean."""
    return ((z.double() - mean) @ whitener).square().sum(1)


def axis_whitener(covariance: Array) -> Array:
    """Return the whitener of the Gaussian that has the same variances and no correlations."""
    spread = np.sqrt(covariance.diagonal())
    return np.diag(1 / np.maximum(spread, 1e-5 * spread.max() + 1e-30))


def mass_within(z: Tensor, mean: Tensor, whitener: Tensor) -> Tensor:
    """Return the paper's statistic: a Gaussian's mass in the box around its mean with the corner z.

    The Gaussian has no correlations, so `whitener` must come from `axis_whitener`.
    """
    half_widths = ((z.double() - mean) @ whitener).abs() / math.sqrt(2)
    masses = half_widths.float().erf()  # ONNX has erf in single precision only.
    return masses.double().log().sum(1).exp()


def box_limit(
    covariance: Array, whitener: Array, mass: float, random: np.random.Generator
) -> float:
    """Return the authors' limit, which is the squared distance of the corner b·sqrt(diag Σ).

    b is the half-width of the cube that holds `mass` of N(0, Σ).
    """
    variances, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(np.maximum(variances, 0))).astype(np.float32)
    draws = root @ random.standard_normal((len(root), DRAWS), np.float32)
    corner = np.quantile(np.abs(draws).max(axis=0), mass) * np.sqrt(covariance.diagonal())
    return float(((corner @ whitener) ** 2).sum())
