"""Count accepted samples by class, at many thresholds at once, with no confusion matrix."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from osr_bench.dataset import Array
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.method import Prediction


@dataclass(frozen=True)
class Tally:
    """The last axis is the known class. A first axis may run over thresholds or draws."""

    true: Array  # the known samples of each class
    known: Array  # those that are accepted, by the class that they are given
    correct: Array  # those of them whose class that is
    unknown: Array  # the unknown samples that are accepted, likewise
    unknown_count: Array | int

    @classmethod
    def at(
        cls, thresholds: ArrayLike, y: Array, known: Prediction, unknown: Prediction, classes: int
    ) -> "Tally":
        """The thresholds rise, and a score that equals one is accepted."""
        edges = np.asarray(thresholds, float)
        size = (len(edges) + 1) * classes

        def counted(places: Array) -> Array:
            return np.bincount(places, minlength=size).reshape(-1, classes).cumsum(axis=0)[:-1]

        ours, theirs = (edges.searchsorted(p.score) * classes + p.label for p in (known, unknown))
        true, correct = np.bincount(y, minlength=classes), counted(ours[known.label == y])
        return cls(true, counted(ours), correct, counted(theirs), len(theirs))

    @classmethod
    def of_confusion(cls, confusion: ArrayLike) -> "Tally":
        counts = np.asarray(confusion)
        known = counts[:-1, :-1]
        true, unknown = counts[:-1].sum(axis=1), counts[-1]
        return cls(true, known.sum(axis=0), known.diagonal(), unknown[:-1], unknown.sum())

    def metrics(self, point: OperatingPoint) -> dict[str, Array]:
        """Those that need a decision. Of `point`, only the share of unknowns counts."""
        total, count = self.true.sum(), np.asarray(self.unknown_count)
        weight = np.asarray(point.weight(total / count))
        accepted, caught = self.known.sum(axis=-1), count - self.unknown.sum(axis=-1)
        claimed = self.true + self.known + weight[..., None] * self.unknown
        of_classes = 2 * self.correct / np.where(claimed > 0, claimed, 1)
        of_unknown = 2 * weight * caught / (weight * (count + caught) + total - accepted)
        return {
            "macro_f1": (of_classes.sum(axis=-1) + of_unknown) / (len(self.true) + 1),
            "known_recall": np.broadcast_to(accepted / total, caught.shape),
            "unknown_recall": caught / count,
        }
