"""Two interleaved half circles in the plane, against points that lie away from both."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from osr_bench.dataset import Array, Dataset, Known, Part, Store

NOISE = 0.08


def _arcs(angle: Array, y: Array) -> Array:
    """Return the point at each angle on the upper moon (class 0) or the lower moon (class 1)."""
    upper = np.column_stack([np.cos(angle), np.sin(angle)])
    return np.where(y[:, None] == 0, upper, np.array([1, 0.5]) - upper)


def _moons(count: int, seed: int) -> Part:
    random = np.random.RandomState(seed)
    y = np.arange(count) % 2
    x = _arcs(random.uniform(0, np.pi, count), y) + random.normal(0, NOISE, (count, 2))
    # The points are rounded, because the last digits of sines differ between platforms.
    return Part.of(x.round(4).astype(np.float32), y)


class Moons(Dataset):
    """Two moons against uniform points at least five standard deviations from them."""

    unknown_sets = ("background",)
    about: ClassVar[Mapping[str, str]] = {"background": "Uniform points away from both moons."}

    def known(self, store: Store) -> Known:
        return Known(("upper", "lower"), (2,), _moons(2000, 0), _moons(1000, 1))

    def unknown(self, name: str, store: Store) -> Part:
        points = np.random.RandomState(2).uniform((-2, -1.5), (3, 2), (2500, 2))
        arcs = _arcs(np.repeat(np.linspace(0, np.pi, 100), 2), np.arange(200) % 2)
        away = np.linalg.norm(points[:, None] - arcs, axis=2).min(axis=1) > 5 * NOISE
        return Part.of(points[away][:1000].round(4).astype(np.float32))
