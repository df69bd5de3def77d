"""Which differences between methods the seeds support: paired t-tests, and Holm's correction."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtr

from osr_bench.dataset import Array

LEVEL = 0.05


def paired_tests(
    series: Sequence[Mapping[int, float]], repeats: Sequence[bool]
) -> tuple[Array, Array]:
    """The mean difference of each pair over the seeds that it shares, and its two-sided p-value.

    That is NaN with fewer than two such seeds, or if both only repeat one model.
    """
    seeds, same = sorted({seed for one in series for seed in one}), np.array(repeats, bool)
    values = np.array([[one.get(seed, np.nan) for seed in seeds] for one in series])
    means, p = np.full((2, len(series), len(series)), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        for at, own in enumerate(values):
            apart = own - values
            n = np.isfinite(apart).sum(axis=1)
            means[at] = mean = np.nansum(apart, axis=1) / n
            error = np.sqrt(np.nansum((apart - mean[:, None]) ** 2, axis=1) / (n - 1) / n)
            t = np.where(mean == 0, 0, np.abs(mean) / error)
            p[at] = np.where((n < 2) | (same & same[at]), np.nan, 2 * stdtr(n - 1, -t))
    np.fill_diagonal(p, np.nan)
    return means, p


def holm(p: Array) -> Array:
    """The p-values of `paired_tests`, adjusted for all the pairs that have one."""
    rows, columns = np.nonzero(np.triu(np.isfinite(p)))
    order = np.argsort(p[rows, columns], kind="stable")
    rows, columns, adjusted = rows[order], columns[order], p.copy()
    steps = np.maximum.accumulate(p[rows, columns] * np.arange(len(order), 0, -1)).clip(max=1)
    adjusted[rows, columns] = adjusted[columns, rows] = steps
    return adjusted
