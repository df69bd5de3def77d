"""Measure AOSR's excess α-risk, on a distribution whose best α-risk can be computed.

Known samples are uniform on the unit disc, and belong to class 1 with probability sigmoid(4x₁).
Unknowns are uniform on the rest of the square of half-side 1.2. The two regions never overlap, so
the best classifier errs only between the known classes. Its α-risk is (1 − α) × the Bayes error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import expit

from osr_bench.method import Array

ALPHA = 0.5
HALF_SIDE = 1.2
OUTSIDE = 1 - np.pi / (2 * HALF_SIDE) ** 2  # No known sample lies in this share of the square.
GRID = 400  # The risk is integrated on a grid with this many points on each side.
N_BOOTSTRAPS = 300


def draw(count: int, seed: int) -> tuple[Array, Array]:
    """Draw known samples and their labels."""
    random = np.random.default_rng([count, seed])
    radius = np.sqrt(random.random(count))
    angle = random.uniform(0, 2 * np.pi, count)
    x = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return x, (random.random(count) < expit(4 * x[:, 0])).astype(np.int64)


def best_labels(x: Array) -> Array:
    """Return the best classifier's labels, with −1 for unknown."""
    return np.where((x**2).sum(axis=1) <= 1, x[:, 0] > 0, -1)


def risk(predict: Callable[[Array], Array]) -> float:
    """Return the α-risk under 0-1 loss, by the midpoint rule. `predict` gives −1 for unknown."""
    side = ((np.arange(GRID) + 0.5) / GRID * 2 - 1) * HALF_SIDE
    x = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    is_known = best_labels(x) >= 0
    label = predict(x)
    chance_of_1 = expit(4 * x[:, 0])
    error = np.select([label == 1, label == 0], [1 - chance_of_1, chance_of_1], 1.0)
    return float((1 - ALPHA) * error[is_known].mean() + ALPHA * (label[~is_known] >= 0).mean())


def excess_risk(count: int, seed: int, estimator: str) -> float:
    """Fit AOSR on `count` samples, and return by how much its α-risk exceeds the best α-risk."""
    from osr_bench_methods.aosr.estimator import AOSRClassifier

    model = AOSRClassifier(
        estimator=estimator, head="mlp", hidden=32, quantile=OUTSIDE, random_state=seed
    )
    return risk(model.fit(*draw(count, seed)).predict) - risk(best_labels)


@dataclass(frozen=True)
class Rate:
    """How fast the excess risk falls. Each field holds an estimate and its 95% interval.

    Attributes:
        slope: The slope of the log excess against log n.
        slope_above_floor: The power b in excess = a·nᵇ + ε₀.
        floor: The constant ε₀ in that formula.
    """

    slope: tuple[float, float, float]
    slope_above_floor: tuple[float, float, float]
    floor: tuple[float, float, float]


def rate(sizes: Sequence[int], excess: Array) -> Rate:
    """Estimate the rate from `excess`, which has a row for each size and a column for each seed.

    The plain slope has Student's interval. The other two intervals come from a bootstrap.
    """
    slopes = np.polyfit(np.log(sizes), np.log(excess), 1)[0]
    low, high = stats.ttest_1samp(slopes, 0).confidence_interval()
    random = np.random.default_rng(0)
    bootstrap_fits = []
    for _ in range(N_BOOTSTRAPS):
        seeds = random.integers(excess.shape[1], size=excess.shape)
        resampled = np.take_along_axis(excess, seeds, 1)
        bootstrap_fits.append(_fit_power_and_floor(sizes, resampled.mean(axis=1)))
    bounds = np.quantile(bootstrap_fits, [0.025, 0.975], axis=0)
    estimate = _fit_power_and_floor(sizes, excess.mean(axis=1))
    power, floor = np.vstack([estimate, bounds]).T.tolist()
    return Rate((float(slopes.mean()), float(low), float(high)), tuple(power), tuple(floor))


def _fit_power_and_floor(sizes: Sequence[int], excess: Array) -> tuple[float, float]:
    """Return the b and ε₀ with the least relative squared error.

    The function tries each b on a grid. For a fixed b, the fit of a and ε₀ is linear.
    """
    from scipy.optimize import nnls

    def fit(power: float) -> tuple[float, float, float]:
        terms = np.column_stack([np.power(sizes, power), np.ones(len(sizes))]) / excess[:, None]
        (_, floor), error = nnls(terms, np.ones(len(sizes)))
        return error, power, floor

    _, power, floor = min(map(fit, np.linspace(-2, -0.01, 200)))
    return power, floor
