"""Lay out a run's confusion matrices at an operating point, for the run's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from osr_bench.dataset import Array
from osr_bench.evaluation.metrics import confusion_matrix
from osr_bench.evaluation.operating import USUAL_RATE, OperatingPoint
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

MAX_MATRIX_CLASSES = 25  # With more classes, a page lists only the largest errors.
MAX_LISTED = 10  # A list of errors or of classes has this many lines at most.


def by_set(
    record: Record, saved: Predictions | None, point: OperatingPoint
) -> dict[str, dict[str, Any]]:
    """Return each unknown set's confusion matrix, or its largest errors if the matrix is large."""
    known_classes = record.spec.dataset.classes
    class_names = (*known_classes, "unknown")
    confusions: dict[str, dict[str, Any]] = {}
    for set_name in record.cells:
        counts = _counts(record, saved, point, set_name)
        if counts is None:
            continue
        if len(known_classes) <= MAX_MATRIX_CLASSES:
            confusions[set_name] = {"names": class_names, "rows": _matrix_rows(counts)}
        else:
            confusions[set_name] = {"errors": _largest_errors(counts, class_names)}
    return confusions


def _counts(
    record: Record, saved: Predictions | None, point: OperatingPoint, set_name: str
) -> Array | None:
    """Return the record's own matrix at the usual rate, and count the predictions at another."""
    decided = record.cells[set_name].decisions.get(point.decision)
    if not (decided and decided.confusion):
        return None
    if point.accept == USUAL_RATE:
        return np.array(decided.confusion)
    if saved is None or (threshold := saved.threshold(point)) is None:
        return None
    n_classes = len(record.spec.dataset.classes)
    unknown = saved.unknown[set_name]
    return confusion_matrix(saved.y, saved.known, unknown, n_classes, point.decision, threshold)


def _matrix_rows(counts: Array) -> list[Markup]:
    """Return each row's cells as HTML, which needs no escaping as it holds only whole numbers.

    The style sheet shades the cells through the classes s1 to s9.
    """
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shades = (np.sqrt(shares) * 9).round().astype(int)
    rows = []
    for row_shades, row_counts in zip(shades.tolist(), counts.tolist(), strict=True):
        cells = (
            f'<td class="s{shade}">{count or ""}</td>'
            for shade, count in zip(row_shades, row_counts, strict=True)
        )
        rows.append(Markup("".join(cells)))
    return rows


def _largest_errors(counts: Array, class_names: Sequence[str]) -> list[tuple[str, str, int]]:
    """Return the true class, the predicted class and the count of the most frequent errors."""
    errors = counts.copy()
    np.fill_diagonal(errors, 0)
    largest = []
    for flat_index in np.argsort(-errors, axis=None, kind="stable")[:MAX_LISTED].tolist():
        true, predicted = divmod(flat_index, len(class_names))
        if count := int(errors[true, predicted]):
            largest.append((class_names[true], class_names[predicted], count))
    return largest
