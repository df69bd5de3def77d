"""Summarise figures over seeds, by their mean, spread and interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    """The mean and the spread of `n` values."""

    mean: float
    sd: float | None  # the sample standard deviation; None for one value
    n: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Summary":
        n = len(values)
        mean = math.fsum(values) / n
        spread = math.fsum((value - mean) ** 2 for value in values)
        return cls(mean, math.sqrt(spread / (n - 1)) if n > 1 else None, n)

    def interval(self) -> tuple[float, float] | None:
        """Return Student's 95% interval of the mean, or None for a single value."""
        from scipy.special import stdtrit

        if self.sd is None:
            return None
        half = float(stdtrit(self.n - 1, 0.975)) * self.sd / math.sqrt(self.n)
        return self.mean - half, self.mean + half

    def clipped_interval(self) -> tuple[float, float] | None:
        """Return the 95% interval of a metric, cut to the metric's range of 0 to 1."""
        if (interval := self.interval()) is None:
            return None
        low, high = interval
        return max(low, 0.0), min(high, 1.0)

    def __str__(self) -> str:
        return f"{self.mean:.3f}" if self.sd is None else f"{self.mean:.3f} ± {self.sd:.3f}"
