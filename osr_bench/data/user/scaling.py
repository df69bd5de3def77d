"""Rescale features that single precision would lose, such as times near 1e9 or amps near 1e-14."""

import numpy as np

from osr_bench.data.spec import Rescaled
from osr_bench.dataset import Array
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows
from osr_bench.samples.vectors import LARGEST


def lost_features(x: Rows) -> Rescaled:
    """Return the index, mean and deviation of each feature that single precision would lose."""
    origin = x[:1][0].astype(np.float64)  # Sums of distances from one sample keep their precision.
    total = np.zeros_like(origin)
    squares = np.zeros_like(origin)
    for batch in x.batches():
        moved = batch - origin
        total = total + moved.sum(axis=0)
        squares = squares + np.einsum("ij,ij->j", moved, moved)
    mean = origin + total / len(x)
    spread = np.sqrt(np.maximum(squares / len(x) - (total / len(x)) ** 2, 0))
    size = np.abs(mean)
    varies = spread > 1e-14 * size  # The feature varies by more than its own rounding.
    is_lost = varies & ((spread < 1e-11) | (spread < 1e-5 * size) | (spread > 1e15))
    indices = np.flatnonzero(is_lost).tolist()
    return tuple((index, float(mean[index]), float(spread[index])) for index in indices)


def rescale(x: Array, rescaled: Rescaled) -> Array:
    """Standardise the `rescaled` features, and return the vectors in single precision."""
    result = x.astype(np.float32, copy=bool(rescaled))
    for index, mean, spread in rescaled:
        standardised = (x[:, index].astype(np.float64) - mean) / spread
        result[:, index] = standardised.clip(-LARGEST, LARGEST)
    return result


def view(x: Rows, rescaled: Rescaled, kind: SampleKind) -> Rows:
    """Return samples that get the type of their kind as they are read, and any rescaling."""
    if rescaled:
        return x.converted(lambda batch: rescale(batch, rescaled))
    if x.dtype == kind.dtype:
        return x
    return x.converted(lambda batch: batch.astype(kind.dtype))
