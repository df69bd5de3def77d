"""Compare the figures of a bundle's tables with those of the repeated runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from osr_bench.evaluation.operating import NATIVE
from osr_bench.evaluation.statistics import Summary
from osr_bench.results import measuring
from osr_bench.results.grouping import RunGroup, group_runs
from osr_bench.results.pooling import Column, Row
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

# A repeated result, by the stored run's key and the stored set's name and digest.
Repeated = Mapping[tuple[str, str, str], Measurement]


@dataclass(frozen=True)
class ComparedFigure:
    """A figure of a stored table, beside the same figure of the repeated runs."""

    table: str
    method: str
    unknown: str
    metric: str
    seeds: int
    stored: float
    repeated: float | None  # None if a run has failed, or lacks the unknown set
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
            for metric in compared:
                figures += _of_row(group, row, metric, repeated, tolerance)
    return figures


def _of_row(
    group: RunGroup, row: Row, metric: str, repeated: Repeated, tolerance: float | None
) -> Iterator[ComparedFigure]:
    is_of_known_samples = metric == "accuracy"  # It is the same beside every unknown set.
    for column in group.measured:
        pairs = list(_pairs(row, column, metric, repeated))
        if not pairs:
            continue
        before = Summary.of([old for old, _ in pairs])
        new_values = [new for _, new in pairs if new is not None]
        after = Summary.of(new_values).mean if len(new_values) == len(pairs) else None
        difference = None if after is None else after - before.mean
        limit = usual_tolerance(before, row.spec) if tolerance is None else tolerance
        yield ComparedFigure(
            table=group.full_title,
            method=row.short_label,
            unknown="" if is_of_known_samples else column.title,
            metric=metric,
            seeds=before.n,
            stored=before.mean,
            repeated=after,
            difference=difference,
            tolerance=limit,
            agrees=difference is not None and abs(difference) <= limit,
        )
        if is_of_known_samples and len(pairs) == len(row.runs):
            return


def _pairs(
    row: Row, column: Column, metric: str, repeated: Repeated
) -> Iterator[tuple[float, float | None]]:
    """Yield each seed's stored figure with its repeated figure, or with None if that is lacking."""
    for run in row.runs:
        if (old := column.measurement_of(run)) is None:
            continue
        before = measuring.value(old, metric, NATIVE)
        new = repeated.get((run.record.key, old.name, old.cell.digest))
        after = measuring.value(new, metric, NATIVE) if new else None
        if not isinstance(before, str):
            yield before, None if isinstance(after, str) else after


def usual_tolerance(stored: Summary, spec: Spec) -> float:
    """Return the tolerance that `RULE` states. The repeated runs have no say in it."""
    least = ONE_SEED if stored.n == 1 else SEVERAL_SEEDS
    if spec.recipe.is_fixed:
        least = FIXED_NETWORK
    if stored.sd is None or (spec.recipe.is_fixed and spec.dataset.varies_by_seed):
        return least  # A spread that comes from the class splits is the same on every machine.
    return max(least, STANDARD_ERRORS * stored.sd * math.sqrt(2 / stored.n))
