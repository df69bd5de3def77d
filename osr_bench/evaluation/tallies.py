"""Count the accepted samples by class, at many thresholds at once, with no confusion matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from osr_bench.dataset import Array
from osr_bench.evaluation.definitions import Basis, compute
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.method import Prediction


@dataclass(frozen=True)
class Tally:
    """The numbers of samples that a decision accepts.

    The last axis of the first four arrays runs over the known classes. A first axis may run over
    thresholds, or over draws of unknown classes.
    """

    true: Array  # all known samples, by their true class
    known: Array  # the accepted known samples, by their predicted class
    correct: Array  # the accepted known samples whose predicted class is the true class
    unknown: Array  # the accepted unknown samples, by their predicted class
    unknown_count: Array | int
    is_recorded_decision: bool = False  # see `mean_over_classes`

    @classmethod
    def at(
        cls, thresholds: ArrayLike, y: Array, known: Prediction, unknown: Prediction, classes: int
    ) -> "Tally":
        """Count at each of the rising thresholds. A score that equals a threshold is accepted."""
        edges = np.asarray(thresholds, float)

        def bins_of(prediction: Prediction) -> Array:
            """Number each sample by the first threshold that accepts it, and by its label."""
            return np.asarray(edges.searchsorted(prediction.score) * classes + prediction.label)

        def accepted(bins: Array) -> Array:
            counts = np.bincount(bins, minlength=(len(edges) + 1) * classes)
            return counts.reshape(-1, classes).cumsum(axis=0)[:-1]

        known_bins = bins_of(known)
        return cls(
            true=np.bincount(y, minlength=classes),
            known=accepted(known_bins),
            correct=accepted(known_bins[known.label == y]),
            unknown=accepted(bins_of(unknown)),
            unknown_count=len(unknown.label),
        )

    @classmethod
    def of_confusion(cls, confusion: ArrayLike, *, is_recorded_decision: bool = False) -> "Tally":
        """Count from a confusion matrix whose last row and column are the unknown class."""
        counts = np.asarray(confusion)
        among_known = counts[:-1, :-1]
        return cls(
            true=counts[:-1].sum(axis=1),
            known=among_known.sum(axis=0),
            correct=among_known.diagonal(),
            unknown=counts[-1, :-1],
            unknown_count=counts[-1].sum(),
            is_recorded_decision=is_recorded_decision,
        )

    @cached_property
    def known_count(self) -> int:
        return int(self.true.sum())

    @cached_property
    def accepted_known(self) -> Array:
        return np.asarray(self.known.sum(axis=-1))

    @cached_property
    def rejected_unknown(self) -> Array:
        return np.asarray(self.unknown_count - self.unknown.sum(axis=-1))

    def mean_over_classes(self, of_known_classes: Array, of_unknown_class: Array) -> Array:
        """Return the mean of a value over the known classes and the unknown class.

        The two branches can differ in the last bit. Records hold values of both: the first in
        their decisions, and the second in their floors and curves.
        """
        if self.is_recorded_decision:
            return np.asarray(np.append(of_known_classes, of_unknown_class).mean())
        return np.asarray((of_known_classes.sum(axis=-1) + of_unknown_class) / (len(self.true) + 1))

    def metrics(self, point: OperatingPoint, basis: Basis = Basis.DECISION) -> dict[str, Array]:
        """Return every metric of the tally. Of `point`, only the share of unknowns counts."""
        weight = np.asarray(point.weight(self.known_count / np.asarray(self.unknown_count)))
        values = compute(basis, self, weight)
        shape = self.rejected_unknown.shape
        return {
            name: value if np.shape(value) == shape else np.broadcast_to(value, shape)
            for name, value in values.items()
        }
