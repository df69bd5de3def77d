"""Describe where a method is judged: by which rule, at what rate, and among how many unknowns.

Tables use this module, so it imports no NumPy.
"""

import math
import re
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from osr_bench.errors import UsageError, choose

DECISIONS = ("native", "calibrated")  # the rules whose results a record holds in full
RULES = (*DECISIONS, "conformal")
USUAL_RATE = 0.95
# A record's curves hold the metrics at these rates.
RATES = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999)

Rate = float | str | None
_RATE = re.compile(r"(?P<number>(?:\d+[.,]?\d*|[.,]\d+)(?:e-\d\d?)?)\s*(?P<percent>%?)")


@dataclass(frozen=True)
class OperatingPoint:
    """The conditions under which a method is judged.

    Attributes:
        decision: The rule that rejects samples, from `RULES`.
        accept: The share of known samples that a threshold accepts. Under the native decision, it
            applies to the methods that have no rule of their own.
        unknown_share: The share of all samples that the unknowns are weighted to. With None, each
            sample counts once.
        confidence: The probability, over validation sets, with which a threshold must accept at
            least the share `accept`. With None, the decision's own rank applies.
    """

    decision: str = "native"
    accept: float = USUAL_RATE
    unknown_share: float | None = None
    confidence: float | None = None

    @classmethod
    def of(
        cls,
        decision: str | None,
        accept: Rate = None,
        unknown_share: Rate = None,
        confidence: Rate = None,
    ) -> "OperatingPoint":
        """Read a point from a user's options. A rate or a confidence asks for a threshold."""
        if not decision:
            decision = "native" if accept is None and confidence is None else "calibrated"
        point = cls(
            choose("decision", decision, RULES),
            USUAL_RATE if accept is None else parse_rate("--accept", accept),
            None if unknown_share is None else parse_rate("--unknown-share", unknown_share),
            None if confidence is None else parse_rate("--confidence", confidence),
        )
        if point.confidence and point.decision == "native":
            raise UsageError("--confidence sets a threshold, so leave out `--decision native`.")
        return point

    def for_method(self, *, own_rule: bool) -> "OperatingPoint":
        """Return the point that applies to a method: with no rule of its own, it is calibrated."""
        if self.decision != "native" or own_rule:
            return self
        return OperatingPoint("calibrated", self.accept, self.unknown_share)

    def rank(self, count: int) -> int:
        """Return the threshold's rank among `count` validation scores.

        A rank above `count` means that the scores are too few to give a threshold.
        """
        if self.confidence:
            return _confident_rank(count, self.accept, self.confidence)
        if self.decision == "conformal":
            count += 1  # the new sample counts too
        return math.ceil(count * _exactly(self.accept))

    @property
    def fewest(self) -> int:
        """The fewest validation samples whose highest score accepts enough new known samples."""
        if self.confidence:
            return max(math.ceil(math.log1p(-self.confidence) / math.log(self.accept) - 1e-9), 1)
        rate = _exactly(self.accept)
        return math.ceil(rate / (1 - rate))

    def too_few(self, count: int) -> str:
        """Return the message that `count` validation samples are too few for this rate."""
        return (
            f"{count:,} validation samples are too few to accept {self.promise}, which takes "
            f"{self.fewest:,}"
        )

    @property
    def promise(self) -> str:
        """The share to accept, in words, with any confidence."""
        if not self.confidence:
            return percent(self.accept)
        return f"at least {percent(self.accept)} with {percent(self.confidence)} confidence"

    def weight(self, known_per_unknown: float) -> float:
        """Return the number of known samples that an unknown sample counts for."""
        share = self.unknown_share
        return 1.0 if share is None else share / (1 - share) * known_per_unknown

    @property
    def rule(self) -> str:
        """The decision and its rate, in the words of a table's title."""
        if self.confidence:
            return f"threshold that accepts {self.promise}"
        if self.decision != "native":
            return f"{self.decision} decision at {percent(self.accept)}"
        if self.accept == USUAL_RATE:
            return "native decision"
        return f"native decision, or else at {percent(self.accept)}"


NATIVE = OperatingPoint()
CALIBRATED = OperatingPoint("calibrated")


def percent(rate: float) -> str:
    return f"{100 * rate:.10g}%"


@lru_cache(256)
def _exactly(rate: float) -> Fraction:
    """Return the rate as it was written, because in floats 100 × 0.55 is more than 55."""
    return Fraction(str(rate))


@lru_cache(256)
def _confident_rank(count: int, rate: float, confidence: float) -> int:
    """Return the least rank k whose threshold accepts the share `rate` with that confidence.

    The accepted share is Beta(k, n + 1 − k), so it reaches the rate with the probability that a
    Binomial(n, rate) count is below k.
    """
    from scipy.special import bdtr

    def is_confident(below: int) -> bool:
        return bool(bdtr(below, count, rate) >= confidence - 1e-12)

    return bisect_left(range(count), True, key=is_confident) + 1


def parse_rate(option: str, rate: float | str) -> float:
    """Read a fraction or a percentage. A bare 90 is refused, since a bare 1 could be either."""
    if match := _RATE.fullmatch(str(rate).strip()[:40]):
        number = Fraction(match["number"].replace(",", "."))
        value = float(number / 100 if match["percent"] else number)
        if 0 < value < 1:
            return value
    raise UsageError(f"{option} takes a rate between 0 and 1, as 0.9 or 90%, not {rate!r}.")
