"""Count, class by class, which known classes a run takes its samples for."""

from dataclasses import dataclass

import numpy as np

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import rejected
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.method import Prediction
from osr_bench.results import measuring
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

UNNAMED = "all"  # the only class of a set that does not name its classes


@dataclass(frozen=True)
class ClassOutcomes:
    """The decisions on one set's samples, by the samples' true class."""

    name: str | None  # of the unknown set; None for the known test samples
    classes: tuple[str, ...]  # the true classes of the set's samples
    known: tuple[str, ...]  # the known classes
    counts: Array  # by true class and predicted known class; the last column counts rejections


def of_run(record: Record, saved: Predictions, point: OperatingPoint) -> list[ClassOutcomes]:
    """Return the outcomes of each unknown set, and last those of the known test samples."""
    point = point.for_method(own_rule=record.own_rule)
    if reason := measuring.no_threshold(record, point, len(saved.validation.score)):
        raise UsageError(f"{record.label} cannot decide. {measuring.as_sentence(reason)}")
    threshold = saved.threshold(point) or 0.0  # a method's own rule needs no threshold
    known = record.spec.dataset.classes

    def count(
        name: str | None, classes: tuple[str, ...], y: Array, prediction: Prediction
    ) -> ClassOutcomes:
        is_rejected = rejected(prediction, point.decision, threshold)
        labels = np.where(is_rejected, len(known), prediction.label)
        size = len(known) + 1
        counts = np.bincount(y * size + labels, minlength=len(classes) * size)
        return ClassOutcomes(name, classes, known, counts.reshape(-1, size))

    outcomes = []
    for name, prediction in saved.unknown.items():
        if name in saved.classes:
            class_names, y = saved.classes[name]
        else:
            class_names, y = np.array([UNNAMED]), np.zeros(len(prediction.label), int)
        outcomes.append(count(name, tuple(class_names.tolist()), y, prediction))
    return [*outcomes, count(None, known, saved.y, saved.known)]
