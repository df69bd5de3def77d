"""Estimate how much each auxiliary point resembles the known samples, and weight it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.aosr import small_forest

TREE_SHARE = 0.9  # Each tree sees this share of the samples, as in the authors' code.
SMALL_FOREST = 20_000  # Up to this many samples and points, scikit-learn does not repay its import.
_CHUNK = 8192


def forest_weights(known: Array, auxiliary: Array, trees: int, seed: int, threads: int) -> Array:
    """Return an isolation forest's normality score of each auxiliary point, scaled to [0, 1]."""
    size = max(int(TREE_SHARE * len(known)), 2)
    if size < len(known) and len(known) + len(auxiliary) <= SMALL_FOREST:
        score = small_forest.normality(known, auxiliary, trees, size, seed)
    else:
        score = _normality(known, auxiliary, trees, size, seed, threads)
    scaled: Array = (score - score.min()) / max(np.ptp(score), 1e-300)
    return scaled


def _normality(
    known: Array, points: Array, trees: int, size: int, seed: int, threads: int
) -> Array:
    """Return the points' scores under scikit-learn's forest, whose trees see `size` samples."""
    from sklearn.ensemble import IsolationForest

    forest = IsolationForest(
        n_estimators=trees, max_samples=size, n_jobs=threads, random_state=seed
    )
    forest.fit(np.asfortranarray(known))  # A split reads one feature of many samples.
    # The threads divide the points. If they divided the trees, the depths would be added up in an
    # order that changes from run to run.
    parts = np.array_split(points, min(threads, len(points)))
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(forest.score_samples, parts)))


def _squared_distances(x: Array, centres: Array) -> Array:
    squares: Array = (x**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1) - 2 * x @ centres.T
    return np.maximum(squares, 0)


def kulsif_weights(known: Array, auxiliary: Array, rank: int, random: np.random.Generator) -> Array:
    """Estimate the density ratio of `known` to `auxiliary` at the auxiliary points.

    KuLSIF (Kanamori et al., 2012) minimises ½ mean_T w² − mean_S w + ½ λ‖w‖², with λ = n^−0.9. Here
    w is a sum of Gaussian kernels on `rank` known samples, which is a Nyström approximation. The
    memory grows with rank², however many samples there are.
    """
    centres = known[random.permutation(len(known))[:rank]].astype(np.float64)
    centre_distances = _squared_distances(centres, centres)
    # The width reaches a twentieth of the centres: wider kernels blur the classes into one blob.
    width = np.median(np.sort(centre_distances, axis=1)[:, max(len(centres) // 20, 1)])
    if width == 0:  # Many centres are copies of each other.
        width = centre_distances.mean() or 1.0

    def kernels(x: Array) -> Iterator[Array]:
        for start in range(0, len(x), _CHUNK):
            exponent = _squared_distances(x[start : start + _CHUNK], centres) / (-2 * width)
            yield np.exp(np.maximum(exponent, -300))  # Subnormal products are very slow.

    second_moment = sum(k.T @ k for k in kernels(auxiliary)) / len(auxiliary)
    first_moment = sum(k.sum(axis=0) for k in kernels(known)) / len(known)
    norm = np.exp(centre_distances / (-2 * width)) + 1e-6 * np.eye(len(centres))
    penalty = min(len(known), len(auxiliary)) ** -0.9
    coefficients = np.linalg.solve(second_moment + penalty * norm, first_moment)
    ratio: Array = np.concatenate([k @ coefficients for k in kernels(auxiliary)]).clip(0)
    return ratio


def l_minus(w: Array, tau: float, beta: float) -> Array:
    """Return the paper's L⁻, which is w + β up to τ and then falls linearly to 0 at 2τ."""
    falling = (tau + beta) * (2 * tau - w) / tau if tau > 0 else np.zeros_like(w)
    return np.where(w <= tau, w + beta, np.maximum(falling, 0))


def notebook_weight(w: Array, tau: float) -> Array:
    """Return the weight of the authors' code: 1 − ŵ up to τ and 0 beyond, scaled to a mean of 1.

    A density ratio that exceeds 1 is first scaled to [0, 1].
    """
    weight = np.where(w <= tau, 1 - w / max(w.max(), 1), 0)
    scaled: Array = weight / weight.mean()
    return scaled
