"""Test which differences between methods the seeds support, by paired t-tests."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtr

from osr_bench.dataset import Array
from osr_bench.evaluation.statistics import ROUNDING


def paired_tests(
    series: Sequence[Mapping[int, float]], repeats: Sequence[bool]
) -> tuple[Array, Array]:
    """Compare each pair of methods over the seeds that the pair shares.

    Args:
        series: Each method's figures, by seed.
        repeats: For each method, whether all its seeds repeat one model.

    Returns:
        The matrices of the mean differences and of their two-sided p-values. A p-value is NaN if
        the pair shares fewer than two seeds, or if each of the two methods repeats one model.
    """
    seeds = sorted({seed for by_seed in series for seed in by_seed})
    values = np.array([[by_seed.get(seed, np.nan) for seed in seeds] for by_seed in series])
    is_repeated = np.array(repeats, bool)
    means, p = np.full((2, len(series), len(series)), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        for index, method_values in enumerate(values):
            differences = method_values - values
            n = np.isfinite(differences).sum(axis=1)
            mean = np.nansum(differences, axis=1) / n
            error = np.sqrt(np.nansum((differences - mean[:, None]) ** 2, axis=1) / (n - 1) / n)
            t = np.where(np.abs(mean) < ROUNDING, 0, np.abs(mean) / error)
            has_no_test = (n < 2) | (is_repeated & is_repeated[index])
            means[index] = mean
            p[index] = np.where(has_no_test, np.nan, 2 * stdtr(n - 1, -t))
    np.fill_diagonal(p, np.nan)
    return means, p


def holm(p: Array) -> Array:
    """Adjust the p-values of `paired_tests` by Holm's correction, over all pairs with a test."""
    rows, columns = np.nonzero(np.triu(np.isfinite(p)))
    order = np.argsort(p[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    steps = np.maximum.accumulate(p[rows, columns] * np.arange(len(order), 0, -1)).clip(max=1)
    adjusted = p.copy()
    adjusted[rows, columns] = adjusted[columns, rows] = steps
    return adjusted
