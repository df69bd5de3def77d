"""Summarise figures over seeds, and give an estimate its interval and its p-value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

LEVEL = 0.05  # of every test
ROUNDING = 2e-9  # Records round some figures to nine decimals, so a smaller difference is none.


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error, which is known to some degrees of freedom."""

    value: float
    error: float
    freedom: float

    def interval(self) -> tuple[float, float]:
        """Return Student's 95% interval."""
        from scipy.special import stdtrit

        half = float(stdtrit(self.freedom, 0.975)) * self.error
        return self.value - half, self.value + half

    def p_value(self) -> float:
        """Return Student's two-sided p-value for a true value of 0.

        Unlike a count of resamples, it can be as small as a correction for many pairs needs.
        """
        from scipy.special import stdtr

        if abs(self.value) < ROUNDING:
            return 1.0
        return 2 * float(stdtr(self.freedom, -abs(self.value) / self.error)) if self.error else 0.0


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

    @property
    def estimate(self) -> Estimate | None:
        """The mean with its standard error, or None for a single value."""
        if self.sd is None:
            return None
        return Estimate(self.mean, self.sd / math.sqrt(self.n), self.n - 1)

    def interval(self) -> tuple[float, float] | None:
        """Return Student's 95% interval of the mean, or None for a single value."""
        return self.estimate.interval() if self.estimate else None

    def clipped_interval(self) -> tuple[float, float] | None:
        """Return the 95% interval of a metric, cut to the metric's range of 0 to 1."""
        if (interval := self.interval()) is None:
            return None
        low, high = interval
        return max(low, 0.0), min(high, 1.0)

    def __str__(self) -> str:
        return f"{self.mean:.3f}" if self.sd is None else f"{self.mean:.3f} ± {self.sd:.3f}"
