"""Turn records into one long data frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import DECISIONS, USUAL_RATE, OperatingPoint, Rate
from osr_bench.results import measuring
from osr_bench.results.grouping import starting_weights
from osr_bench.results.record import Failure, Record
from osr_bench.results.runs import File, Measurement, Results, Run

Fields = dict[str, Any]
_COLUMNS = (
    *("dataset", "method", "label", "preset", "weights", "seed", "split", "unknown", "decision"),
    *METRICS,
    *("threshold", "reason", "params", "setting", "key", "path", "auxiliary", "warnings"),
    "known_share",
)


def frame(results: Results, accept: Rate = None, unknown_share: Rate = None) -> pd.DataFrame:
    """Return a row for each run, unknown set and decision. `accept` is the calibrated rate."""
    points = [OperatingPoint.of(decision, accept, unknown_share) for decision in DECISIONS]
    runs: list[tuple[Record | Failure, Iterator[Fields]]] = [
        *((run.record, _finished_rows(run, points)) for run in results.runs.values()),
        *((file.content, _failed_rows(file)) for file in results.failures.values()),
    ]
    runs.sort(key=lambda pair: _place_in_frame(pair[0]))
    rows: list[Fields] = []
    for stored, rows_of_run in runs:
        run_fields = _run_fields(stored)
        rows += [run_fields | row for row in rows_of_run]
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _place_in_frame(stored: Record | Failure) -> tuple[str, str, int, str]:
    return stored.spec.dataset.name, stored.label, stored.spec.seed, stored.key


def _run_fields(stored: Record | Failure) -> Fields:
    """Return the fields that are the same in all of a run's rows."""
    spec = stored.spec
    return {
        "dataset": spec.dataset.name,
        "method": spec.method,
        "label": stored.label,
        "preset": spec.preset,
        "weights": starting_weights(spec),
        "seed": spec.seed,
        "split": spec.dataset.split,
        "known_share": spec.dataset.known_share,
        "params": spec.params,
        "setting": spec.pooling_key(),
        "key": stored.key,
        "auxiliary": spec.auxiliary.name if spec.auxiliary else None,
    }


def _finished_rows(run: Run, points: Sequence[OperatingPoint]) -> Iterator[Fields]:
    for name in run.columns:
        if name in run.missing:
            yield from _empty_rows(name, f"no data: {run.missing[name]}", run.files[0].path)
        for measurement in run.measurements:
            if measurement.name == name:
                yield from (_measured_row(measurement, point) for point in points)


def _measured_row(measurement: Measurement, point: OperatingPoint) -> Fields:
    record = measurement.file.content
    row: Fields = {
        "unknown": measurement.name,
        "decision": point.decision,
        "threshold": record.threshold if point.accept == USUAL_RATE else None,
        "path": str(measurement.file.path),
        "warnings": "; ".join((*record.defects, *record.warnings)) or None,
    }
    for metric in METRICS:
        figure_or_reason = measuring.value(measurement, metric, point)
        row[metric] = None if isinstance(figure_or_reason, str) else figure_or_reason
    return row


def _failed_rows(file: File[Failure]) -> Iterator[Fields]:
    for name in file.content.columns:
        yield from _empty_rows(name, f"failed: {file.content.error}", file.path)


def _empty_rows(unknown_set: str, reason: str, path: Path) -> Iterator[Fields]:
    for decision in DECISIONS:
        yield {"unknown": unknown_set, "decision": decision, "reason": reason, "path": str(path)}
