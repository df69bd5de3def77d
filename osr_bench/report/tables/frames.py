"""Records as one long data frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from osr_bench.evaluation.definitions import DECISIONS, METRICS
from osr_bench.evaluation.operating import USUAL_RATE, OperatingPoint, Rate
from osr_bench.results import measuring
from osr_bench.results.grouping import start_of
from osr_bench.results.record import Failure, Record
from osr_bench.results.runs import File, Results, Run

_COLUMNS = (
    *("dataset", "method", "label", "preset", "weights", "seed", "split", "unknown", "decision"),
    *METRICS,
    *("threshold", "reason", "params", "setting", "key", "path", "auxiliary"),
    "warnings",
)


def frame(results: Results, accept: Rate = None, unknown_share: Rate = None) -> pd.DataFrame:
    """`accept` is the rate of the calibrated decision."""
    points = [OperatingPoint.of(decision, accept, unknown_share) for decision in DECISIONS]
    everything: list[tuple[Record | Failure, Iterator[dict[str, Any]]]] = [
        *((run.record, _finished(run, points)) for run in results.runs.values()),
        *((file.content, _failed(file)) for file in results.failures.values()),
    ]
    everything.sort(key=lambda one: _place_in_frame(one[0]))
    rows: list[dict[str, Any]] = []
    for stored, own in everything:
        about = _about(stored)
        rows += [about | row for row in own]
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _place_in_frame(stored: Record | Failure) -> tuple[str, str, int, str]:
    return stored.spec.dataset.name, stored.label, stored.spec.seed, stored.key


def _about(stored: Record | Failure) -> dict[str, Any]:
    spec = stored.spec
    return {
        "dataset": spec.dataset.name,
        "method": spec.method,
        "label": stored.label,
        "preset": spec.preset,
        "weights": start_of(spec),
        "seed": spec.seed,
        "split": spec.dataset.split,
        "params": spec.params,
        "setting": stored.spec.setting(),
        "key": stored.key,
        "auxiliary": spec.auxiliary and spec.auxiliary.name,
    }


def _finished(run: Run, points: Sequence[OperatingPoint]) -> Iterator[dict[str, Any]]:
    for name in run.columns:
        if name in run.missing:
            yield from _empty(name, f"no data: {run.missing[name]}", run.files[0].path)
        for found in (one for one in run.measurements if one.name == name):
            for point in points:
                values = {metric: measuring.value(found, metric, point) for metric in METRICS}
                yield {
                    "unknown": name,
                    "decision": point.decision,
                    **{k: None if isinstance(value, str) else value for k, value in values.items()},
                    "threshold": found.file.content.threshold
                    if point.accept == USUAL_RATE
                    else None,
                    "path": str(found.file.path),
                    "warnings": "; ".join(
                        (*found.file.content.defects, *found.file.content.warnings)
                    )
                    or None,
                }


def _failed(file: File[Failure]) -> Iterator[dict[str, Any]]:
    for name in file.content.columns:
        yield from _empty(name, f"failed: {file.content.error}", file.path)


def _empty(name: str, reason: str, path: Path) -> Iterator[dict[str, Any]]:
    for decision in DECISIONS:
        yield {"unknown": name, "decision": decision, "reason": reason, "path": str(path)}
