"""Measure how far the statistics of the backbone's inner layers lie from a class's statistics."""

from collections.abc import Mapping, Sequence

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.mahalanobis import squared_distances, tied_gaussians

MAX_SAMPLES = 20_000  # At most this many training samples pass through the network again.


def training_subset(count: int, seed: int) -> Array:
    """Return the sorted rows of a random subset of `count` training samples."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:MAX_SAMPLES])


def layer_gaussians(summaries: Sequence[Array], y: Array, n_classes: int) -> dict[str, Array]:
    """Return the state entries that hold each layer's class means and pooled whitener."""
    state: dict[str, Array] = {}
    for index, summary in enumerate(summaries):
        scale = 1 / np.maximum(summary.std(axis=0), 1e-3 * summary.std() + 1e-12)
        means, whitener = tied_gaussians(summary * scale, y, n_classes)
        state |= {f"means/{index}": means / scale, f"whitener/{index}": scale[:, None] * whitener}
    return state


def layer_distances(summaries: Sequence[Array], label: Array, state: Mapping[str, Array]) -> Array:
    """Return log(1 + the squared Mahalanobis distance to the class `label`), for each layer.

    The result has a row for each sample and a column for each layer.
    """
    columns = []
    for index, summary in enumerate(summaries):
        squares = squared_distances(summary, state[f"means/{index}"], state[f"whitener/{index}"])
        columns.append(np.log1p(squares[np.arange(len(label)), label]))
    return np.column_stack(columns)
