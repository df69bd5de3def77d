"""Make the columns of a ranking, as a table's page shows them after the method and the rank."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from osr_bench.core import progress
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import NATIVE
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.options import Options
from osr_bench.report.site import run_page, visitor_notes
from osr_bench.report.site.ranking import Ranking
from osr_bench.results import column_ranks
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row


@dataclass(frozen=True)
class PageCell:
    """One cell of a table, as the page shows it."""

    text: str = ""
    small_print: str = ""
    sort_value: float | None = None
    best: bool = False
    hint: str = ""
    run_page: str = ""  # The figure links to the run's page that has this name.


@dataclass
class PageColumn:
    """One column of a ranking, with a cell for each row.

    Attributes:
        key: The column's name in the page's address, when a visitor sorts by the column.
        title: The column's heading.
        hint: The heading's tooltip.
        cells: The cells, in rank order.
        ascending: Whether ascending order puts the best value first.
        kind: The column's CSS class: "mean", "apart" for a set that is not in the mean, or "".
        metric: The metric that a run's page marks for a visitor who comes from this column.
        unknown_set: The unknown set that a run's page marks with the metric, if there is one.
    """

    key: str
    title: str
    hint: str
    cells: list[PageCell]
    ascending: bool = False
    kind: str = ""
    metric: str = ""
    unknown_set: str = ""


class ColumnMaker:
    """A maker of the columns of one run group's rankings."""

    def __init__(self, run_group: RunGroup, options: Options, set_hints: Mapping[str, str]) -> None:
        self._run_group = run_group
        self._options = options
        self._set_hints = set_hints
        self._unchecked = {row.label: visitor_notes.unchecked_mark(row) for row in run_group.rows}

    def columns(self, ranking: Ranking) -> list[PageColumn]:
        """Return a ranking's columns from left to right."""
        mean = self._run_group.mean
        outside_mean = [column for column in self._run_group.measured if column not in mean.members]
        columns = []
        if len(mean.members) != 1:
            columns.append(self._metric_column(ranking, mean, "mean"))
        for column in self._run_group.columns_with_means:
            has_figures = all(member.identity for member in column.members or [column])
            if has_figures and column not in outside_mean:
                columns.append(self._metric_column(ranking, column, ""))
        columns += self._decision_columns(ranking)
        columns += [self._metric_column(ranking, column, "apart") for column in outside_mean]
        columns += self._run_columns(ranking.rows)
        return columns

    def _metric_column(self, ranking: Ranking, column: Column, kind: str) -> PageColumn:
        """Return the ranking's metric on one unknown set, or as a mean over several sets."""
        metric, point, rows = ranking.metric, ranking.point, ranking.rows
        sign = column_ranks.sign_of(metric)
        values = [row.value(column, metric, point) for row in rows]
        means = [value.summary.mean for value in values if value.summary]
        best_text = None
        if len(means) > 1:
            best_text = self._options.figure(max(means, key=lambda mean: sign * mean))
        cells = []
        for row, value in zip(rows, values, strict=True):
            if summary := value.summary:
                text = self._options.figure(summary.mean)
                page = run_page.name_behind(row, column, metric, point)
                spread = self._spread(summary, row)
                cells.append(PageCell(text, spread, summary.mean, text == best_text, run_page=page))
            else:
                words, explanation = visitor_notes.empty_cell(value.reason or "")
                cells.append(PageCell(words, hint=explanation))
        if column.members:
            hint = f"The mean of {', '.join(member.title for member in column.members)}."
        else:
            hint = self._set_hints.get(column.name, "")
        key, title = ("mean", "Mean") if kind == "mean" else (f"on-{column.title}", column.title)
        unknown_set = "" if column.members else column.name
        return PageColumn(key, title, hint, cells, sign < 0, kind, metric, unknown_set)

    def _decision_columns(self, ranking: Ranking) -> Iterator[PageColumn]:
        """Yield the columns that a reader needs to judge a metric that depends on a decision."""
        point, rows = ranking.point, ranking.rows
        if METRICS[ranking.metric].needs_decision:
            cells = [
                self._cell(row, row.known_sample_summary("known_recall", point)) for row in rows
            ]
            hint = "The share of the known test samples that the method accepts."
            yield PageColumn("accepted", "Known accepted", hint, cells, metric="known_recall")
        if ranking.metric == "macro_f1":
            mean = self._run_group.mean
            cells = [self._cell(row, row.value(mean, "floor", point).summary) for row in rows]
            hint = "The mean macro-F1 of the same classifier if it rejects nothing."
            yield PageColumn("floor", "F1 floor", hint, cells, metric="floor")

    def _run_columns(self, rows: list[Row]) -> Iterator[PageColumn]:
        """Yield the columns that every ranking has: accuracy, training time and seeds."""
        cells = [self._cell(row, row.known_sample_summary("accuracy", NATIVE)) for row in rows]
        hint = "On known samples, rejecting none."
        yield PageColumn("accuracy", "Accuracy", hint, cells, metric="accuracy")
        cells = [_training_cell(row) for row in rows]
        hint = "On the machine that made each run, so times do not compare."
        yield PageColumn("training", "Training", hint, cells, ascending=True)
        cells = [self._seeds_cell(row) for row in rows]
        yield PageColumn("seeds", "Seeds", "How many runs the figures pool.", cells)

    def _cell(self, row: Row, summary: Summary | None) -> PageCell:
        if summary is None:
            return PageCell()
        text = self._options.figure(summary.mean)
        return PageCell(text, sort_value=summary.mean, run_page=run_page.first_name(row))

    def _spread(self, summary: Summary, row: Row) -> str:
        """Return the small print below a figure: its interval, and its seeds if some are absent."""
        interval = summary.clipped_interval()
        if interval is None:
            return "one seed"
        low, high = map(self._options.figure, interval)
        return f"{low} to {high}" if summary.n == row.count else f"{low} to {high}, n = {summary.n}"

    def _seeds_cell(self, row: Row) -> PageCell:
        remarks = []
        if mark := self._unchecked[row.label]:
            remarks.append(mark)
        if row.failures:
            remarks.append(f"{len(row.failures)} failed")
        return PageCell(str(row.count), ", ".join(remarks), row.count)


def _training_cell(row: Row) -> PageCell:
    """Return the time to train and fit, with the machine of the row's first run."""
    machine = row.records[0].trained_on if row.runs else None
    if not machine:
        return PageCell()
    seconds = row.seconds("training", "fit")
    device = str(machine.get("device", ""))
    if device == "cpu":
        device += f" ×{machine.get('threads')}"
    return PageCell(progress.duration(seconds), device, seconds, hint=str(machine.get("name", "")))
