"""Features that single precision would lose, such as times near 1e9 or currents near 1e-14."""

import numpy as np

from osr_bench.data.spec import Rescaled
from osr_bench.dataset import Array
from osr_bench.samples.rows import Rows

_LARGEST = float(np.finfo(np.float32).max)


def needed(x: Rows) -> Rescaled:
    """Each such feature, with its mean and its deviation."""
    origin = x[:1][0].astype(np.float64)
    total, squares = np.zeros_like(origin), np.zeros_like(origin)
    for batch in x.batches():
        moved = batch - origin
        total, squares = total + moved.sum(axis=0), squares + np.einsum("ij,ij->j", moved, moved)
    spread = np.sqrt(np.maximum(squares / len(x) - (total / len(x)) ** 2, 0))
    size = np.abs(mean := origin + total / len(x))
    varies = spread > 1e-14 * size  # by more than its own rounding
    lost = varies & ((spread < 1e-11) | (spread < 1e-5 * size) | (spread > 1e15))
    return tuple((at, float(mean[at]), float(spread[at])) for at in np.flatnonzero(lost).tolist())


def applied(x: Array, rescaled: Rescaled) -> Array:
    """In single precision."""
    result = x.astype(np.float32, copy=bool(rescaled))
    for at, mean, spread in rescaled:
        result[:, at] = ((x[:, at].astype(np.float64) - mean) / spread).clip(-_LARGEST, _LARGEST)
    return result


def view(x: Rows, rescaled: Rescaled) -> Rows:
    """Images pass as they are."""
    if x.kind.is_image or (x.dtype == np.float32 and not rescaled):
        return x
    return x.converted(lambda batch: applied(batch, rescaled))
