"""Draw auxiliary points from a box around the features, within the subspace that they span."""

from dataclasses import dataclass

import numpy as np

from osr_bench.method import Array

FLAT = 0.02  # A direction is flat below this share of the largest standard deviation.
MAX_VALUES = 2_000_000_000  # This limits auxiliary points × features.
_CHUNK = 1 << 12
_CACHED_VALUES = 1 << 17  # A chunk of this many values stays in the CPU's cache.


@dataclass(frozen=True)
class Domain:
    """A box around the training features, and the affine map that normalises features.

    The map is `x @ matrix + offset`. It optionally centres each sample on its own mean, then
    standardises the features, and then drops the flat directions.

    Attributes:
        matrix: The linear part of the map.
        offset: The constant part of the map.
        low: The box's lower corner, in raw features.
        high: The box's upper corner, in raw features.
        mean: The mean of each feature, which the standardisation removes.
        spread: The standard deviation of each feature, which the standardisation divides by.
        factors: If few directions are flat, the arrays d, L and R for which `matrix` is
            diag(d) − L R. They apply the map in far fewer operations.
    """

    matrix: Array
    offset: Array
    low: Array
    high: Array
    mean: Array
    spread: Array
    factors: tuple[Array, Array, Array] | None

    @classmethod
    def around(cls, x: Array, widen: float, *, centre: bool) -> "Domain":
        """Return the domain whose box is `widen` times as wide as the bounding box of `x`."""
        size = x.shape[1]
        centring = np.eye(size)
        if centre:
            centring -= 1 / size
        mean = x.mean(axis=0, dtype=np.float64)
        covariance = np.zeros((size, size))
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        for start in range(0, len(x), _CHUNK):
            centred = x[start : start + _CHUNK] - mean
            if centre:
                centred -= centred.mean(axis=1, keepdims=True)
            covariance += centred.T @ centred / len(x)
            low = np.minimum(low, centred.min(axis=0))
            high = np.maximum(high, centred.max(axis=0))
        spread = np.sqrt(covariance.diagonal())
        scale = np.divide(1, spread, np.zeros(size), where=spread > 1e-9 * np.abs(mean) + 1e-30)
        if not scale.any():
            raise ValueError("AOSR needs features that vary, but all samples are the same.")
        variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
        flat_axes = axes[:, variances <= FLAT**2 * variances[-1]]
        left, right = centring * scale @ flat_axes, flat_axes.T
        if centre:
            left, right = np.c_[left, np.full(size, 1 / size)], np.vstack([right, scale])
        matrix = np.diag(scale) - left @ right
        factors = (scale, left, right) if 4 * len(right) < size else None
        middle = mean + (low + high) / 2
        half_width = widen * (high - low) / 2
        low, high = middle - half_width, middle + half_width
        return cls(matrix, -mean @ matrix, low, high, mean, spread, factors)

    def transform(self, x: Array) -> Array:
        result = np.empty(x.shape, np.float32)
        for rows in self._chunks(len(x)):
            result[rows] = self._map(x[rows])
        return result

    def sample(self, count: int, random: np.random.Generator) -> Array:
        """Draw auxiliary points uniformly from the box, and return them transformed."""
        if count * len(self.low) > MAX_VALUES:
            raise ValueError(
                f"The auxiliary sample would exceed {MAX_VALUES:,} values: lower `ratio`."
            )
        result = np.empty((count, len(self.low)), np.float32)
        for rows in self._chunks(count):
            # These are the numbers of `random.uniform`, which is slow when its bounds are arrays.
            points = random.random(result[rows].shape)
            points *= self.high - self.low
            points += self.low
            result[rows] = self._map(points)
        return result

    def absorb(self, layer: Array) -> Array:
        """Return the layer that does to raw features what `layer` does to transformed features."""
        return np.vstack([self.matrix @ layer[:-1], self.offset @ layer[:-1] + layer[-1]])

    def _chunks(self, count: int) -> list[slice]:
        size = _CHUNK if self.factors is None else max(_CACHED_VALUES // len(self.low), 1)
        return [slice(start, start + size) for start in range(0, count, size)]

    def _map(self, x: Array) -> Array:
        x = np.asarray(x, np.float64)
        if self.factors is None:
            mapped: Array = x @ self.matrix
        else:
            diagonal, left, right = self.factors
            mapped = x * diagonal
            mapped -= x @ left @ right
        mapped += self.offset
        return mapped
