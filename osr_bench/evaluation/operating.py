"""Where a method is judged: by which rule, at what rate, and among how many unknowns. No NumPy."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import DECISIONS

RULES = (*DECISIONS, "conformal")
USUAL_RATE = 0.95
RATES = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999)  # in records

Rate = float | str | None


@dataclass(frozen=True)
class OperatingPoint:
    decision: str = "native"
    accept: float = USUAL_RATE  # under native, that of the methods with no rule of their own
    unknown_share: float | None = None  # None: each sample counts once

    @classmethod
    def of(
        cls, decision: str | None, accept: Rate = None, unknown_share: Rate = None
    ) -> "OperatingPoint":
        """From a user's words. A rate alone asks for the calibrated decision."""
        rule = decision or ("native" if accept is None else "calibrated")
        return cls(
            choose("decision", rule, RULES),
            USUAL_RATE if accept is None else _rate("--accept", accept),
            None if unknown_share is None else _rate("--unknown-share", unknown_share),
        )

    def for_method(self, *, own_rule: bool) -> "OperatingPoint":
        if self.decision != "native" or own_rule:
            return self
        return OperatingPoint("calibrated", self.accept, self.unknown_share)

    def rank(self, count: int) -> int:
        """That of the threshold among `count` validation scores. If it is higher, there is none."""
        return math.ceil((count + (self.decision == "conformal")) * _exactly(self.accept))

    @property
    def fewest(self) -> int:
        """With fewer validation samples, even their highest score accepts too little."""
        rate = _exactly(self.accept)
        return math.ceil(rate / (1 - rate))

    def too_few(self, count: int) -> str:
        return (
            f"{count:,} validation samples are too few to accept {percent(self.accept)}, which "
            f"takes {self.fewest:,}"
        )

    def weight(self, known_per_unknown: float) -> float:
        """How many known samples an unknown one counts for."""
        share = self.unknown_share
        return 1.0 if share is None else share / (1 - share) * known_per_unknown

    @property
    def rule(self) -> str:
        usual = self.decision == "native" and self.accept == USUAL_RATE
        joint = ", or else" if self.decision == "native" else ""
        return f"{self.decision} decision" + f"{joint} at {percent(self.accept)}" * (not usual)


NATIVE, CALIBRATED = OperatingPoint(), OperatingPoint("calibrated")


def percent(rate: float) -> str:
    return f"{100 * rate:.10g}%"


@lru_cache(256)
def _exactly(rate: float) -> Fraction:
    """As it was written: in floats, 100 × 0.55 is more than 55."""
    return Fraction(str(rate))


def _rate(option: str, given: float | str) -> float:
    """A bare 90 is refused, because a bare 1 could be either kind."""
    found = re.fullmatch(r"((?:\d+[.,]?\d*|[.,]\d+)(?:e-\d\d?)?)\s*(%?)", str(given).strip()[:40])
    value = float(Fraction(found[1].replace(",", ".")) / (100 if found[2] else 1)) if found else 0.0
    if not 0 < value < 1:
        raise UsageError(f"{option} takes a rate between 0 and 1, as 0.9 or 90%, not {given!r}.")
    return value
