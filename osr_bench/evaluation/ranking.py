"""Count the accepted samples at every threshold, for the metrics that need no decision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from osr_bench.dataset import Array
from osr_bench.evaluation import definitions


@dataclass(frozen=True)
class Sweep:
    """The numbers of samples that a rising threshold accepts.

    Each array starts at 0, and then has an entry for each distinct score. Tied scores move
    together, so the order of the samples never matters.
    """

    known: Array
    correct: Array  # the accepted known samples that are given their true class
    unknown: Array

    @classmethod
    def of(cls, known: Array, correct: Array, unknown: Array) -> "Sweep":
        """Sweep over two sets of scores. `correct` flags the correctly classified known samples."""
        scores = np.concatenate([known, unknown])
        order = np.argsort(scores)
        score_changes = np.flatnonzero(scores[order[1:]] != scores[order[:-1]])
        last_of_each_score = np.append(score_changes, len(order) - 1)
        is_known = order < len(known)
        is_correct = np.append(correct, np.zeros(len(unknown), bool))[order]
        accepted = np.append(0, last_of_each_score + 1)
        accepted_known = np.append(0, np.cumsum(is_known)[last_of_each_score])
        accepted_correct = np.append(0, np.cumsum(is_correct)[last_of_each_score])
        return cls(accepted_known, accepted_correct, accepted - accepted_known)

    @cached_property
    def known_rate(self) -> Array:
        """The share of the known samples that are accepted."""
        return np.asarray(self.known / self.known[-1])

    @cached_property
    def correct_rate(self) -> Array:
        """The share of the known samples that are accepted and correctly classified."""
        return np.asarray(self.correct / self.known[-1])

    @cached_property
    def unknown_rate(self) -> Array:
        """The share of the unknown samples that are accepted."""
        return np.asarray(self.unknown / self.unknown[-1])

    @cached_property
    def rejected_known(self) -> Array:
        """The numbers of known samples that a falling threshold rejects."""
        return np.asarray(self.known[-1] - self.known)[::-1]

    @cached_property
    def rejected_unknown(self) -> Array:
        """The numbers of unknown samples that a falling threshold rejects."""
        return np.asarray(self.unknown[-1] - self.unknown)[::-1]

    def rates(self) -> tuple[Array, Array, Array]:
        return self.known_rate, self.correct_rate, self.unknown_rate

    def metrics(self, weight: float = 1.0) -> dict[str, float]:
        """Return every metric of the sweep. An unknown sample counts for `weight` known samples."""
        values = definitions.compute(definitions.Basis.SWEEP, self, weight)
        return {name: float(value) for name, value in values.items()}


def auroc(known_scores: Array, unknown_scores: Array) -> float:
    """Return the AUROC of scores that come with no predicted classes."""
    all_correct = np.ones(len(known_scores), bool)
    return definitions.auroc(Sweep.of(known_scores, all_correct, unknown_scores))
