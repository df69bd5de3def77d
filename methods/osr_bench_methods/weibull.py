"""Fit and evaluate the Weibull tail model of libMR, for many classes at once.

libMR shifts a tail t to t − min t + 10000 and fits a Weibull distribution by maximum likelihood.
The shape parameter then exceeds 10⁷, which general solvers miss. The logarithm of a Weibull
variable has a Gumbel distribution. So this module fits a Gumbel distribution to
g(t) = log1p((t − min t)/10000), which is well conditioned.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array

if TYPE_CHECKING:
    from torch import Tensor

SHIFT = 10_000.0
_TINY = 1e-300


def fit_tails(tails: Sequence[Array]) -> Array:
    """Fit each tail, and return a row (minimum, location, scale) for each.

    A tail without spread gets the limit of the fit, which is a step just above the tail's value.
    """
    sizes = np.array([len(tail) for tail in tails])
    # The tails are padded to one length, and `present` marks their real entries.
    present = np.arange(sizes.max()) < sizes[:, None]
    lowest = np.array([tail.min() for tail in tails], np.float64)
    g = np.zeros(present.shape)
    g[present] = np.log1p((np.concatenate(tails) - np.repeat(lowest, sizes)) / SHIFT)
    top = g.max(axis=1)
    u = g / np.maximum(top, _TINY)[:, None]  # u lies in [0, 1].
    mean = u.sum(axis=1) / sizes

    def weights(scale: Array) -> Array:
        return np.where(present, np.exp((u - u.max(axis=1)[:, None]) / scale[:, None]), 0.0)

    # The likelihood peaks where scale = (mean of u weighted by exp(u/scale)) − (mean of u). The
    # right side falls as the scale grows, so bisection finds the one root.
    low, high = np.zeros(len(tails)), np.ones(len(tails))
    for _ in range(50):
        scale = (low + high) / 2
        w = weights(scale)
        too_small = (w * u).sum(axis=1) / w.sum(axis=1) - mean > scale
        low, high = np.where(too_small, scale, low), np.where(too_small, high, scale)
    location = 1 + scale * np.log(weights(scale).sum(axis=1) / sizes)
    flat = top == 0
    return np.column_stack(
        [lowest, np.where(flat, 1e-12, location * top), np.where(flat, 1e-15, scale * top)]
    )


def w_score(distances: Tensor, fits: Tensor) -> Tensor:
    """Return the probability that each distance is an outlier of its class.

    `distances` has a row for each sample and a column for each class.
    """
    lowest, location, scale = fits.unbind(1)
    g = ((distances - lowest) / SHIFT).clamp(min=-1).log1p()
    return -(-((g - location) / scale).clamp(-700, 50).exp()).expm1()
