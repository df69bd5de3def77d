"""How far the statistics of the backbone's inner layers lie from those of a class."""

from collections.abc import Mapping, Sequence

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.mahalanobis import squared_distances, tied_gaussians

SAMPLES = 20_000  # of the training set


def some_rows(count: int, seed: int) -> Array:
    """The training samples that are passed through the network again, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:SAMPLES])


def layer_gaussians(summaries: Sequence[Array], y: Array, n_classes: int) -> dict[str, Array]:
    """Each layer's class means and the whitener of its pooled covariance."""
    state: dict[str, Array] = {}
    for index, summary in enumerate(summaries):
        scale = 1 / np.maximum(summary.std(axis=0), 1e-3 * summary.std() + 1e-12)
        means, whitener = tied_gaussians(summary * scale, y, n_classes)
        state |= {f"means/{index}": means / scale, f"whitener/{index}": scale[:, None] * whitener}
    return state


def layer_distances(summaries: Sequence[Array], label: Array, state: Mapping[str, Array]) -> Array:
    """A column for each layer: log(1 + the squared Mahalanobis distance to the class `label`)."""
    columns = []
    for index, summary in enumerate(summaries):
        squares = squared_distances(summary, state[f"means/{index}"], state[f"whitener/{index}"])
        columns.append(np.log1p(squares[np.arange(len(label)), label]))
    return np.column_stack(columns)
