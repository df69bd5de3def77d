"""Records as one long data frame."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from osr_bench.evaluation.definitions import DECISIONS, METRICS
from osr_bench.report.sheets import start_of
from osr_bench.runs.record import Failure, Record
from osr_bench.runs.results import Results

_COLUMNS = (
    *("dataset", "method", "label", "preset", "weights", "seed", "split", "unknown", "decision"),
    *METRICS,
    *("threshold", "reason", "params", "setting", "key", "path"),
)


def frame(results: Results) -> pd.DataFrame:
    stored: list[Record | Failure] = [*results.records, *results.failures]
    stored.sort(key=lambda one: (one.spec.dataset.name, one.label, one.spec.seed, one.key))
    rows = [row | {"path": str(results.paths[one.key])} for one in stored for row in _rows(one)]
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _rows(stored: Record | Failure) -> Iterator[dict[str, Any]]:
    spec = stored.spec
    run = {
        "dataset": spec.dataset.name,
        "method": spec.method,
        "label": stored.label,
        "preset": spec.preset,
        "weights": start_of(spec),
        "seed": spec.seed,
        "split": spec.dataset.split,
        "params": spec.params,
        "setting": spec.setting(),
        "key": stored.key,
    }
    for name in stored.columns:
        for decision in DECISIONS:
            measured: dict[str, Any]
            if isinstance(stored, Failure):
                measured = {"reason": f"failed: {stored.error}"}
            elif cell := stored.cells.get(name):
                measured = {metric: cell.value(metric, decision) for metric in METRICS}
                measured["threshold"] = stored.threshold
            else:
                measured = {"reason": f"no data: {stored.missing[name]}"}
            yield run | {"unknown": name, "decision": decision} | measured
