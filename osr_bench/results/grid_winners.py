"""Choose one point of a parameter grid: honestly, or by the test data and labelled so."""

from collections import defaultdict
from dataclasses import dataclass

from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row

RULES = {
    "oracle": "chosen by macro-F1 on the test data itself, so it flatters the method",
    "holdout": "chosen by macro-F1 with some known classes held out to play the unknowns",
    "outliers": "chosen by the AUROC of the benchmark's validation samples against its validation "
    "outliers, so the choice has seen real unknowns",
}


@dataclass(frozen=True)
class Choice:
    rule: str
    row: Row

    @property
    def label(self) -> str:
        return f"{self.rule}: {self.row.label}"


def grids(run_group: RunGroup) -> dict[str, list[Row]]:
    """The rows of each method that has more than one."""
    rows = defaultdict(list)
    for row in run_group.rows:
        rows[row.spec.method].append(row)
    return {method: points for method, points in rows.items() if len(points) > 1}


def choices(run_group: RunGroup, rule: str | None, point: OperatingPoint) -> list[Choice]:
    if rule is None:
        return []
    judge = run_group if rule == "oracle" else run_group.judges.get(rule)
    if not grids(run_group):
        return []
    if judge is None:
        what = "held-out classes" if rule == "holdout" else "validation outliers"
        raise UsageError(
            f"{run_group.title} has no runs on {what}. Add `--select {rule}` to `run`."
        )
    scores, metric = {}, "auroc" if rule == "outliers" else "macro_f1"
    mean = judge.mean_of_all
    for row in judge.rows:
        if summary := row.value(mean, metric, point).summary:
            scores[row.label] = summary.mean
    judged = ([row for row in rows if row.label in scores] for rows in grids(run_group).values())
    return [Choice(rule, max(rows, key=lambda row: scores[row.label])) for rows in judged if rows]
