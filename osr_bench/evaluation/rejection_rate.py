"""Say what validation samples show about the share of new known samples that a rule rejects.

A threshold at the k-th lowest of n scores rejects a share of the new known samples that has the
distribution Beta(n + 1 − k, k). Among m such samples, the number rejected is beta-binomial.
"""

from dataclasses import dataclass

import numpy as np

INTERVAL = 0.9  # the probability of the range that users are shown


@dataclass(frozen=True)
class ExpectedCounts:
    """The numbers of rejections that unchanged traffic may have without an alarm.

    Attributes:
        false_alarms: The probability that unchanged traffic has fewer or more. It is an upper
            bound if the rule was not a threshold at one of the validation scores.
    """

    fewest: int
    most: int
    false_alarms: float


@dataclass(frozen=True)
class RejectionRate:
    """The evidence on a rule's rate of false rejections.

    Attributes:
        count: The number of validation samples.
        rejected: The number of those samples that the rule rejects.
        not_below: The number of those samples that lie at the threshold or above it. For a rule
            that was made without these samples, it is `rejected` + 1.
        is_fixed: Whether the rule was made without these samples. The bounds are then Clopper and
            Pearson's, and the test is Fisher's.
    """

    count: int
    rejected: int
    not_below: int
    is_fixed: bool = False

    @classmethod
    def of_threshold(cls, sorted_scores: tuple[float, ...], rank: int) -> "RejectionRate":
        """Return the evidence on the threshold at this rank. Tied scores lower the rate."""
        count = len(sorted_scores)
        rejected = sum(score > sorted_scores[rank - 1] for score in sorted_scores[rank:])
        return cls(count, rejected, count + 1 - rank)

    @classmethod
    def of_own_rule(cls, count: int, rejected: int) -> "RejectionRate":
        return cls(count, rejected, rejected + 1, is_fixed=True)

    def interval(self) -> tuple[float, float]:
        """Return the range in which the true rate lies with the probability `INTERVAL`."""
        from scipy.special import betaincinv

        tail = (1 - INTERVAL) / 2
        lower, upper = self._shapes()
        low = betaincinv(*lower, tail) if lower[0] else 0.0
        high = betaincinv(*upper, 1 - tail) if upper[1] else 1.0
        return float(low), float(high)

    def expected(self, n_new: int, false_alarms: float) -> ExpectedCounts:
        """Return the usual numbers of rejections among `n_new` known samples.

        Too few and too many rejections each get half of the probability `false_alarms`.
        """
        from scipy.stats import betabinom

        counts = np.arange(n_new + 1)
        lower, upper = self._shapes()
        at_most, at_least = np.ones((2, n_new + 1))
        if lower[0]:
            at_most = betabinom.pmf(counts, n_new, *lower).cumsum()
        if upper[1]:
            at_least = betabinom.pmf(counts, n_new, *upper)[::-1].cumsum()[::-1]
        too_few, too_many = (tail[tail <= false_alarms / 2] for tail in (at_most, at_least))
        level = too_few.max(initial=0) + too_many.max(initial=0)
        return ExpectedCounts(len(too_few), n_new - len(too_many), float(level))

    @property
    def is_exact(self) -> bool:
        """Whether the distribution of the rate is known exactly, and not only bounded."""
        return not self.is_fixed and self.not_below == self.rejected + 1

    def _shapes(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return the parameters of the Beta distributions that bound the rate on either side."""
        least = self.not_below if self.is_exact else self.rejected
        return (least, self.count + 1 - least), (self.not_below, self.count + 1 - self.not_below)
