"""The weight ŵ of each auxiliary point, and its transform into a weight for the unknown class."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.ensemble import IsolationForest

from osr_bench.method import Array

TREE_SHARE = 0.9  # of the samples in each tree, as in the authors' code
_CHUNK = 8192


def forest_weights(known: Array, auxiliary: Array, trees: int, seed: int, threads: int) -> Array:
    """An isolation forest's normality score, scaled to [0, 1]."""
    size = max(int(TREE_SHARE * len(known)), 2)
    forest = IsolationForest(
        n_estimators=trees, max_samples=size, n_jobs=threads, random_state=seed
    )
    forest.fit(known)
    # The points are divided, not the trees, whose depths would be added up in a changing order.
    parts = np.array_split(auxiliary, min(threads, len(auxiliary)))
    with ThreadPoolExecutor(threads) as pool:
        score = np.concatenate(list(pool.map(forest.score_samples, parts)))
    scaled: Array = (score - score.min()) / max(np.ptp(score), 1e-300)
    return scaled


def _squared_distances(x: Array, centres: Array) -> Array:
    squares: Array = (x**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1) - 2 * x @ centres.T
    return np.maximum(squares, 0)


def kulsif_weights(known: Array, auxiliary: Array, rank: int, random: np.random.Generator) -> Array:
    """The density ratio of `known` to `auxiliary` at the auxiliary points (Kanamori et al., 2012).

    It minimises ½ mean_T w² − mean_S w + ½ λ‖w‖² over Gaussian kernels on `rank` known samples
    (a Nyström approximation), with λ = n^−0.9. Memory is rank², however many samples there are.
    """
    centres = known[random.permutation(len(known))[:rank]].astype(np.float64)
    between = _squared_distances(centres, centres)
    # The width reaches a twentieth of the centres: wider kernels blur the classes into one blob.
    width = np.median(np.sort(between, axis=1)[:, max(len(centres) // 20, 1)])
    width = width or between.mean() or 1.0

    def kernels(x: Array) -> Iterator[Array]:
        for start in range(0, len(x), _CHUNK):
            exponent = _squared_distances(x[start : start + _CHUNK], centres) / (-2 * width)
            yield np.exp(np.maximum(exponent, -300))  # subnormal products are very slow

    second_moment = sum(k.T @ k for k in kernels(auxiliary)) / len(auxiliary)
    first_moment = sum(k.sum(axis=0) for k in kernels(known)) / len(known)
    norm = np.exp(between / (-2 * width)) + 1e-6 * np.eye(len(centres))
    penalty = min(len(known), len(auxiliary)) ** -0.9
    coefficients = np.linalg.solve(second_moment + penalty * norm, first_moment)
    ratio: Array = np.concatenate([k @ coefficients for k in kernels(auxiliary)]).clip(0)
    return ratio


def l_minus(w: Array, tau: float, beta: float) -> Array:
    """The paper's L⁻: w + β up to τ, then a straight line down to 0 at 2τ."""
    falling = (tau + beta) * (2 * tau - w) / tau if tau > 0 else np.zeros_like(w)
    return np.where(w <= tau, w + beta, np.maximum(falling, 0))


def notebook_weight(w: Array, tau: float) -> Array:
    """The authors' code: 1 − ŵ up to τ and 0 beyond, with mean 1. A ratio is scaled to [0, 1]."""
    weight = np.where(w <= tau, 1 - w / max(w.max(), 1), 0)
    scaled: Array = weight / weight.mean()
    return scaled
