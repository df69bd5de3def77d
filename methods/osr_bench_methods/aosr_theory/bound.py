"""The excess α-risk of AOSR, on a distribution whose best α-risk can be computed.

Known samples are uniform on the unit disc, and belong to class 1 with probability sigmoid(4x₁).
Unknowns are uniform on the rest of the square of half-side 1.2. Since the two never overlap, the
best classifier errs only where the known classes do: its α-risk is (1 − α) × the Bayes error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import expit

from osr_bench.method import Array

ALPHA = 0.5
HALF_SIDE = 1.2
OUTSIDE = 1 - np.pi / (2 * HALF_SIDE) ** 2  # the share of the square where no known sample lies
GRID = 400


def draw(count: int, seed: int) -> tuple[Array, Array]:
    random = np.random.default_rng([count, seed])
    radius, angle = np.sqrt(random.random(count)), random.uniform(0, 2 * np.pi, count)
    x = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return x, (random.random(count) < expit(4 * x[:, 0])).astype(np.int64)


def best(x: Array) -> Array:
    return np.where((x**2).sum(axis=1) <= 1, x[:, 0] > 0, -1)


def risk(predict: Callable[[Array], Array]) -> float:
    """The α-risk under 0-1 loss, by the midpoint rule. `predict` gives −1 for unknown."""
    side = ((np.arange(GRID) + 0.5) / GRID * 2 - 1) * HALF_SIDE
    x = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    known, label, chance = best(x) >= 0, predict(x), expit(4 * x[:, 0])
    error = np.select([label == 1, label == 0], [1 - chance, chance], 1.0)
    return float((1 - ALPHA) * error[known].mean() + ALPHA * (label[~known] >= 0).mean())


def excess_risk(count: int, seed: int, estimator: str) -> float:
    from osr_bench_methods.aosr.estimator import AOSRClassifier

    model = AOSRClassifier(
        estimator=estimator, head="mlp", hidden=32, quantile=OUTSIDE, random_state=seed
    )
    return risk(model.fit(*draw(count, seed)).predict) - risk(best)


@dataclass(frozen=True)
class Rate:
    """Each estimate with its 95% interval."""

    slope: tuple[float, float, float]  # of log excess against log n
    slope_above_floor: tuple[float, float, float]  # b in excess = a·nᵇ + ε₀
    floor: tuple[float, float, float]  # ε₀


def rate(sizes: Sequence[int], excess: Array) -> Rate:
    """`excess` is sizes by seeds. The plain slope has Student's interval, the rest bootstraps."""
    slopes = np.polyfit(np.log(sizes), np.log(excess), 1)[0]
    low, high = stats.ttest_1samp(slopes, 0).confidence_interval()
    random = np.random.default_rng(0)
    again = (
        np.take_along_axis(excess, random.integers(excess.shape[1], size=excess.shape), 1)
        for _ in range(300)
    )
    bounds = np.quantile(
        [_with_floor(sizes, one.mean(axis=1)) for one in again], [0.025, 0.975], axis=0
    )
    power, floor = np.vstack([_with_floor(sizes, excess.mean(axis=1)), bounds]).T.tolist()
    return Rate((float(slopes.mean()), float(low), float(high)), tuple(power), tuple(floor))


def _with_floor(sizes: Sequence[int], excess: Array) -> tuple[float, float]:
    """The b and ε₀ with the least relative squared error. For a given b the rest is linear."""
    from scipy.optimize import nnls

    def fit(power: float) -> tuple[float, float, float]:
        terms = np.column_stack([np.power(sizes, power), np.ones(len(sizes))]) / excess[:, None]
        (_, floor), error = nnls(terms, np.ones(len(sizes)))
        return error, power, floor

    return min(map(fit, np.linspace(-2, -0.01, 200)))[1:]
