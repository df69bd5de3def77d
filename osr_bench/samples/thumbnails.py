"""Make small grey versions of images, by which resized or recompressed copies are found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SIDE = 16


def thumbnails(images: NDArray[Any]) -> NDArray[Any]:
    """Return a unit vector with mean 0 for each image."""
    count, height, width, channels = images.shape
    across = np.repeat(_averaging(width), channels, axis=1)
    small = _averaging(height) @ images.reshape(count, height, -1).astype(np.float32) @ across.T
    flat = small.reshape(count, -1)
    flat -= flat.mean(axis=1, keepdims=True)
    flat /= np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-6)
    return np.asarray(flat, np.float16)


def _averaging(size: int) -> NDArray[Any]:
    """Return the matrix that shrinks a line of `size` values to at most `SIDE` values."""
    bins = np.arange(size) * min(SIDE, size) // size
    members = (bins == np.unique(bins)[:, None]).astype(np.float32)
    return np.asarray(members / members.sum(axis=1, keepdims=True))
