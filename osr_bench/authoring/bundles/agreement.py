"""Compare the figures of a bundle's tables with those of the repeated runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from osr_bench.evaluation.operating import NATIVE
from osr_bench.evaluation.statistics import Summary
from osr_bench.results import measuring
from osr_bench.results.grouping import RunGroup, group_runs
from osr_bench.results.pooling import Row
from osr_bench.results.record import ShiftedCell
from osr_bench.results.runs import Measurement, Results
from osr_bench.results.spec import Spec

SEVERAL_SEEDS, ONE_SEED, FIXED_NETWORK = 0.03, 0.05, 0.01  # the least tolerance in each case
STANDARD_ERRORS = 3
ALWAYS_COMPARED = "auroc", "accuracy"
RULE = (
    "Another machine rounds otherwise, and training amplifies that as a new seed would. A mean "
    f"over seeds may therefore differ by {SEVERAL_SEEDS}, a single seed by {ONE_SEED}, and a "
    f"figure on a network that is not trained here by {FIXED_NETWORK}. Where the stored seeds vary "
    f"more, the tolerance is {STANDARD_ERRORS} standard errors of the difference of two means."
)

_SetKey = tuple[str, str, str]  # a stored run's key, with the name and the digest of a stored set
_Pairs = list[tuple[float, float | None]]  # each seed's stored figure, and any repeated figure


class Repeated(NamedTuple):
    """The repeated results on the unknown sets and on the shifted known sets."""

    unknown: dict[_SetKey, Measurement]
    shifted: dict[_SetKey, ShiftedCell]


@dataclass(frozen=True)
class ComparedFigure:
    """A figure of a stored table, beside the same figure of the repeated runs."""

    table: str
    method: str
    set: str  # an unknown set, a shifted known set, or "known"
    metric: str
    seeds: int
    stored: float
    repeated: float | None  # None if a run has failed, or lacks the set
    difference: float | None
    tolerance: float
    agrees: bool


def compare(
    stored: Results, repeated: Repeated, metrics: Sequence[str], tolerance: float | None
) -> list[ComparedFigure]:
    """Return every figure of the stored tables, also of those on held-out classes."""
    datasets = sorted({record.spec.dataset.name for record in stored.records})
    figures: list[ComparedFigure] = []
    for group in group_runs(stored, datasets):
        compared = dict.fromkeys(metrics or (*group.convention.metrics, *ALWAYS_COMPARED))
        for row in group.rows:
            of_row = [
                *(each for name in compared for each in _on_columns(group, row, name, repeated)),
                *_on_shifted_sets(row, repeated),
            ]
            figures += [_compared(group, row, *each, tolerance) for each in of_row]
    return figures


def _on_columns(
    group: RunGroup, row: Row, metric: str, repeated: Repeated
) -> Iterator[tuple[str, str, _Pairs]]:
    """Yield each unknown set's name with the metric and with the row's figures on that set."""
    for column in group.measured:
        pairs: _Pairs = []
        for run in row.runs:
            if old := column.measurement_of(run):
                new = repeated.unknown.get((run.record.key, old.name, old.cell.digest))
                before = measuring.value(old, metric, NATIVE)
                after = measuring.value(new, metric, NATIVE) if new else None
                if not isinstance(before, str):
                    pairs.append((before, None if isinstance(after, str) else after))
        if metric == "accuracy" and len(pairs) == len(row.runs):
            yield "known", metric, pairs  # It is the same beside every unknown set.
            return
        if pairs:
            yield column.title, metric, pairs


def _on_shifted_sets(row: Row, repeated: Repeated) -> Iterator[tuple[str, str, _Pairs]]:
    """Yield what `_on_columns` yields, for each shifted set's accuracy and accepted share."""
    accuracies, shares = defaultdict[tuple[str, str], _Pairs](list), defaultdict(list)
    for run in row.runs:
        for old in run.shifted:
            new = repeated.shifted.get((run.record.key, old.name, old.cell.digest))
            column = old.name, old.cell.identity
            accuracies[column].append((old.cell.accuracy, new.accuracy if new else None))
            accepted = new.accepted["native"] if new else None
            shares[column].append((old.cell.accepted["native"], accepted))
    for column in accuracies:
        title = f"shifted: {column[0]}"
        yield title, "accuracy", accuracies[column]
        yield title, "accepted", shares[column]


def _compared(
    group: RunGroup, row: Row, set_name: str, metric: str, pairs: _Pairs, tolerance: float | None
) -> ComparedFigure:
    before = Summary.of([old for old, _ in pairs])
    new_values = [new for _, new in pairs if new is not None]
    after = Summary.of(new_values).mean if len(new_values) == len(pairs) else None
    difference = None if after is None else after - before.mean
    limit = usual_tolerance(before, row.spec) if tolerance is None else tolerance
    return ComparedFigure(
        table=group.full_title,
        method=row.short_label,
        set=set_name,
        metric=metric,
        seeds=before.n,
        stored=before.mean,
        repeated=after,
        difference=difference,
        tolerance=limit,
        agrees=difference is not None and abs(difference) <= limit,
    )


def usual_tolerance(stored: Summary, spec: Spec) -> float:
    """Return the tolerance that `RULE` states. The repeated runs have no say in it."""
    least = ONE_SEED if stored.n == 1 else SEVERAL_SEEDS
    if spec.recipe.is_fixed:
        least = FIXED_NETWORK
    if stored.sd is None or (spec.recipe.is_fixed and spec.dataset.varies_by_seed):
        return least  # A spread that comes from the class splits is the same on every machine.
    return max(least, STANDARD_ERRORS * stored.sd * math.sqrt(2 / stored.n))
