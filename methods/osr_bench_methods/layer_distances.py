"""Measure how far the statistics of the backbone's inner layers lie from a class's statistics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array, Batch
from osr_bench_methods.mahalanobis import tied_gaussians

if TYPE_CHECKING:
    from torch import Tensor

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


def layer_distances(batch: Batch, state: Mapping[str, Array]) -> Tensor:
    """Return log(1 + the squared Mahalanobis distance to the predicted class), for each layer.

    The result has a row for each sample and a column for each layer.
    """
    import torch

    label = batch.logits.argmax(1)
    columns = []
    for index, summary in enumerate(batch.layer_moments()):
        offsets = summary.double() - batch.tensor(state[f"means/{index}"])[label]
        whitened = offsets @ batch.tensor(state[f"whitener/{index}"])
        columns.append(whitened.square().sum(1).log1p())
    return torch.stack(columns, 1)


def standardised(batch: Batch, distances: Tensor, state: Mapping[str, Array]) -> Tensor:
    """Return distances in the units of the validation samples, whose statistics `state` holds."""
    return (distances - batch.tensor(state["mean"])) / batch.tensor(state["spread"])


def pooled(layers: Tensor, pooling: str) -> Tensor:
    """Join the layers' columns into one value for each sample, by their "max" or their "mean"."""
    return layers.amax(1) if pooling == "max" else layers.mean(1)
