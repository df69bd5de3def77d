"""Choose the best point of each parameter grid, by one of the rules of `--select`."""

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
    """The row that a rule chose among the rows of one method."""

    rule: str
    row: Row

    @property
    def label(self) -> str:
        return f"{self.rule}: {self.row.label}"


def grids(run_group: RunGroup) -> dict[str, list[Row]]:
    """Return the rows of each method that has more than one row."""
    rows = defaultdict(list)
    for row in run_group.rows:
        rows[row.spec.method].append(row)
    return {method: points for method, points in rows.items() if len(points) > 1}


def choices(run_group: RunGroup, rule: str | None, point: OperatingPoint) -> list[Choice]:
    """Return the row that `rule` chooses from each grid. Without a rule, nothing is chosen."""
    if rule is None or not grids(run_group):
        return []
    scores = _scores_by_label(_judge(run_group, rule), rule, point)
    chosen = []
    for rows in grids(run_group).values():
        if scored_rows := [row for row in rows if row.label in scores]:
            chosen.append(Choice(rule, max(scored_rows, key=lambda row: scores[row.label])))
    return chosen


def _judge(run_group: RunGroup, rule: str) -> RunGroup:
    """Return the runs whose figures the rule chooses by."""
    judge = run_group if rule == "oracle" else run_group.judges.get(rule)
    if judge is None:
        needed = "held-out classes" if rule == "holdout" else "validation outliers"
        raise UsageError(
            f"{run_group.title} has no runs on {needed}. Add `--select {rule}` to `run`."
        )
    return judge


def _scores_by_label(judge: RunGroup, rule: str, point: OperatingPoint) -> dict[str, float]:
    metric = "auroc" if rule == "outliers" else "macro_f1"
    mean = judge.mean_of_all
    scores = {}
    for row in judge.rows:
        if summary := row.value(mean, metric, point).summary:
            scores[row.label] = summary.mean
    return scores
