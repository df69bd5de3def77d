"""The auxiliary domain: uniform on a box around the features, within the subspace they span."""

from dataclasses import dataclass

import numpy as np

from osr_bench.method import Array

FLAT = 0.02  # a direction is flat below this share of the largest standard deviation
MAX_VALUES = 2_000_000_000  # auxiliary points × features
_CHUNK = 1 << 15


@dataclass(frozen=True)
class Domain:
    """`x @ matrix + offset` centres (if asked), standardises and drops flat directions.

    `mean` and `spread` are those that the standardisation removes. `low` and `high` bound the box.
    """

    matrix: Array
    offset: Array
    low: Array
    high: Array
    mean: Array
    spread: Array

    @classmethod
    def around(cls, x: Array, widen: float, *, centre: bool) -> "Domain":
        size = x.shape[1]
        centring = np.eye(size) - centre / size
        mean = x.mean(axis=0, dtype=np.float64)
        covariance = np.zeros((size, size))
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        for start in range(0, len(x), _CHUNK):
            moved = (x[start : start + _CHUNK] - mean) @ centring
            covariance += moved.T @ moved / len(x)
            low, high = np.minimum(low, moved.min(axis=0)), np.maximum(high, moved.max(axis=0))
        spread = np.sqrt(covariance.diagonal())
        scale = np.divide(1, spread, np.zeros(size), where=spread > 1e-9 * np.abs(mean) + 1e-30)
        if not scale.any():
            raise ValueError("AOSR needs features that vary, but all samples are the same.")
        variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
        kept = axes[:, variances > FLAT**2 * variances[-1]]
        matrix = centring * scale @ kept @ kept.T
        middle, half = mean + (low + high) / 2, widen * (high - low) / 2
        return cls(matrix, -mean @ matrix, middle - half, middle + half, mean, spread)

    def transform(self, x: Array) -> Array:
        result = np.empty(x.shape, np.float32)
        for start in range(0, len(x), _CHUNK):
            result[start : start + _CHUNK] = x[start : start + _CHUNK] @ self.matrix + self.offset
        return result

    def sample(self, count: int, random: np.random.Generator) -> Array:
        """Auxiliary points, already transformed."""
        if count * len(self.low) > MAX_VALUES:
            raise ValueError(
                f"The auxiliary sample would exceed {MAX_VALUES:,} values: lower `ratio`."
            )
        result = np.empty((count, len(self.low)), np.float32)
        for start in range(0, count, _CHUNK):
            chunk = result[start : start + _CHUNK]
            chunk[:] = self.transform(random.uniform(self.low, self.high, chunk.shape))
        return result

    def absorb(self, layer: Array) -> Array:
        """The affine layer that does to raw features what `layer` does to transformed ones."""
        return np.vstack([self.matrix @ layer[:-1], self.offset @ layer[:-1] + layer[-1]])
