"""Metrics of the unknown score alone. Tied scores move together, so row order never matters."""

from dataclasses import dataclass

import numpy as np

from osr_bench.dataset import Array


@dataclass(frozen=True)
class Sweep:
    """How many samples are accepted: none at first, then all up to each distinct score."""

    known: Array
    correct: Array
    unknown: Array

    @classmethod
    def of(cls, known: Array, correct: Array, unknown: Array) -> "Sweep":
        scores = np.concatenate([known, unknown])
        order = np.argsort(scores)
        ends = np.append(np.flatnonzero(scores[order[1:]] != scores[order[:-1]]), len(order) - 1)
        flags = order < len(known), np.append(correct, np.zeros(len(unknown), bool))[order]
        known, correct = (np.append(0, np.cumsum(flag)[ends]) for flag in flags)
        return cls(known, correct, np.append(0, ends + 1) - known)

    def rates(self) -> tuple[Array, Array, Array]:
        """The shares of knowns accepted, knowns accepted and correct, and unknowns accepted."""
        total = self.known[-1]
        return self.known / total, self.correct / total, self.unknown / self.unknown[-1]

    def metrics(self, weight: float = 1.0) -> dict[str, float]:
        """`weight` is that of an unknown sample."""
        known, correct, unknown = self.rates()
        rejected_known, rejected_unknown = ((n[-1] - n)[::-1] for n in (self.known, self.unknown))
        return {
            "auroc": _area(unknown, known),
            "aupr_in": _average_precision(self.known, weight * self.unknown),
            "aupr_out": _average_precision(weight * rejected_unknown, rejected_known),
            "aupr_in_trapezoid": _precision_area(self.known, weight * self.unknown),
            "aupr_out_trapezoid": _precision_area(weight * rejected_unknown, rejected_known),
            "fpr95_known_positive": _fpr95(self.known, self.unknown),
            "fpr95_unknown_positive": _fpr95(rejected_unknown, rejected_known),
            "oscr": _area(unknown, correct),
        }


def _area(x: Array, y: Array) -> float:
    return float((np.diff(x) * (y[1:] + y[:-1])).sum() / 2)


def _average_precision(true: Array, false: Array) -> float:
    return float((np.diff(true) * true[1:] / (true + false)[1:]).sum() / true[-1])


def _precision_area(true: Array, false: Array) -> float:
    """The curve starts at a precision of 1, as scikit-learn's does."""
    return _area(true / true[-1], np.concatenate([[1], true[1:] / (true + false)[1:]]))


def _fpr95(true: Array, false: Array) -> float:
    return float(false[np.argmax(20 * true >= 19 * true[-1])] / false[-1])
