"""Means, spreads and intervals over seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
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
        """Student's 95% interval of the mean."""
        from scipy.special import stdtrit

        if self.sd is None:
            return None
        half = float(stdtrit(self.n - 1, 0.975)) * self.sd / math.sqrt(self.n)
        return self.mean - half, self.mean + half

    def clipped_interval(self) -> tuple[float, float] | None:
        """That of a metric, which lies between 0 and 1."""
        ends = self.interval()
        return ends and (max(ends[0], 0.0), min(ends[1], 1.0))

    def __str__(self) -> str:
        return f"{self.mean:.3f}" if self.sd is None else f"{self.mean:.3f} ± {self.sd:.3f}"
