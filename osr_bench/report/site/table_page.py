"""Gather what the page of one run group shows. The site calls a run group a table.

The page holds a view of the ranking for every metric and decision, and shows one view at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from osr_bench.core import progress
from osr_bench.core.files import digest_of, slug
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import CALIBRATED, NATIVE, USUAL_RATE, OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.site import guide, ranking, run_page
from osr_bench.report.site.ranking import RankedRow
from osr_bench.report.tables import notes
from osr_bench.results import column_ranks, grid_winners
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

RATES = (0.8, 0.9, USUAL_RATE, 0.98, 0.99)
HEADLINES = ("macro_f1", NATIVE), ("macro_f1", CALIBRATED), ("auroc", NATIVE)


@dataclass(frozen=True)
class PageCell:
    """One cell of a ranking, as the page shows it."""

    text: str = ""
    small_print: str = ""
    sort_value: float | None = None
    best: bool = False
    hint: str = ""


@dataclass
class PageColumn:
    """One column of a ranking, with a cell for each ranked row.

    Attributes:
        key: The column's name in the page's address, when a visitor sorts by the column.
        title: The column's heading.
        hint: The heading's tooltip.
        cells: The cells, in rank order.
        ascending: Whether ascending order puts the best value first.
        kind: The column's CSS class: "mean", "apart" for a set that is not in the mean, or "".
        source: The unknown set or the mean whose metric the column shows, if there is any.
    """

    key: str
    title: str
    hint: str
    cells: list[PageCell]
    ascending: bool = False
    kind: str = ""
    source: Column | None = None


QuotedLine = tuple[published.Quote, list[PageCell]]


@dataclass
class View:
    """The ranking by one metric at one operating point."""

    metric: str
    point: OperatingPoint
    ranked_rows: list[RankedRow]
    columns: list[PageColumn] = field(default_factory=list)
    quotes: list[QuotedLine] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[Row]:
        return [ranked_row.row for ranked_row in self.ranked_rows]

    @cached_property
    def lines(self) -> list[tuple[PageCell, ...]]:
        """Return the cells of each ranked row."""
        return list(zip(*(column.cells for column in self.columns), strict=True))

    @property
    def address(self) -> str:
        """Return the fragment of the URL that selects this view. `site.js` reads the fragment."""
        address = f"metric={self.metric}"
        if METRICS[self.metric].needs_decision:
            address += f"&decision={self.point.decision}"
            if self.point.decision != "native":
                address += f"&accept={self.point.accept}"
        return address


class TablePage:
    """The page of one run group, as `table.html` and `index.html` read it."""

    def __init__(self, run_group: RunGroup, name: str) -> None:
        self.run_group = run_group
        self.name = name
        self.options = Options().for_run_groups([run_group])
        self.dataset = guide.describe_dataset(run_group)
        self.preset_description = guide.PRESETS[run_group.spec.preset]
        self.unknown_sets = guide.describe_unknown_sets(run_group)
        self.run_pages: list[run_page.RunPage] = []
        # The keys of these three dicts are the rows' labels.
        self.method_summaries: dict[str, str] = {}
        self.unchecked_marks: dict[str, str] = {}
        self.first_run_pages: dict[str, str] = {}
        for row in run_group.rows:
            self.method_summaries[row.label] = guide.describe_method(row).summary
            self.unchecked_marks[row.label] = ranking.unchecked_mark(row)
            if row_pages := run_page.pages(row, name, run_group.full_title):
                self.first_run_pages[row.label] = row_pages[0].name
                self.run_pages += row_pages

    @cached_property
    def views(self) -> list[View]:
        """Return the views, with those of the data set's usual metric first.

        A rate other than the usual rate is offered only if a record can show it.
        """
        usual_metrics = [name for name in self.run_group.convention.metrics if name in METRICS]
        views = []
        for metric in dict.fromkeys([*usual_metrics[:1], *METRICS]):
            points = [NATIVE]
            if METRICS[metric].needs_decision:
                points += [OperatingPoint("calibrated", rate) for rate in RATES]
            for point in points:
                view = View(metric, point, ranking.ranked(self.run_group, metric, point))
                if point.accept == USUAL_RATE or view.ranked_rows[0].rank:
                    view.columns = self._columns(view)
                    view.quotes = self._quoted_lines(view)
                    view.notes = self._view_notes(view)
                    views.append(view)
        return views

    @property
    def rates(self) -> list[float]:
        return sorted({view.point.accept for view in self.views})

    @property
    def headlines(self) -> list[View]:
        """Return the views whose best methods the front page names."""
        views = {(view.metric, view.point): view for view in self.views}
        return [views[headline] for headline in HEADLINES]

    @property
    def warnings(self) -> list[str]:
        defects = notes.of_defects(self.run_group.rows, self.options)
        return [*defects, *notes.of_advantages(self.run_group)]

    @property
    def notes(self) -> Iterator[str]:
        """Yield the notes that hold for every view."""
        run_group = self.run_group
        yield f"{ranking.mean_note(run_group)} {ranking.TIES_NOTE}"
        yield from run_group.caveats
        if any(self.unchecked_marks.values()):
            yield ranking.UNCHECKED_NOTE
        if grid_winners.grids(run_group):
            yield notes.ORACLE
        if "holdout" in run_group.judges:
            for choice in grid_winners.choices(run_group, "holdout", NATIVE):
                yield f"Chosen on held-out known classes instead: {choice.row.label}."

    def _view_notes(self, view: View) -> list[str]:
        options = Options((view.metric,), view.point)
        view_notes: list[str] = []
        if METRICS[view.metric].needs_decision:
            view_notes += notes.of_thresholds(self.run_group.rows, options)
        if convention_note := self.run_group.convention.notes.get(view.metric):
            view_notes.append(convention_note)
        view_notes += dict.fromkeys(notes.reasons(self.run_group, options))
        return view_notes

    def _columns(self, view: View) -> list[PageColumn]:
        """Return a view's columns from left to right, after the method and the rank."""
        mean = self.run_group.mean
        outside_mean = [column for column in self.run_group.measured if column not in mean.members]
        columns = []
        if len(mean.members) != 1:
            columns.append(self._metric_column(view, mean, "mean"))
        for column in self.run_group.columns_with_means:
            has_figures = column.identity or column.members
            if has_figures and column not in outside_mean:
                columns.append(self._metric_column(view, column, ""))
        columns += self._decision_columns(view)
        columns += [self._metric_column(view, column, "apart") for column in outside_mean]
        columns += self._run_columns(view.rows)
        return columns

    def _metric_column(self, view: View, column: Column, kind: str) -> PageColumn:
        """Return the view's metric on one unknown set, or as a mean over several sets."""
        sign = column_ranks.sign_of(view.metric)
        values = [row.value(column, view.metric, view.point) for row in view.rows]
        means = [value.summary.mean for value in values if value.summary]
        best_text = None
        if len(means) > 1:
            best_text = self.options.figure(max(means, key=lambda mean: sign * mean))
        cells = []
        for row, value in zip(view.rows, values, strict=True):
            if value.summary:
                cells.append(self._cell_with_interval(value.summary, row, best_text))
            else:
                reason = value.reason or ""
                cells.append(PageCell(reason.partition(":")[0], hint=reason))
        if column.members:
            hint = f"The mean of {', '.join(member.title for member in column.members)}."
        else:
            hint = self.unknown_sets.get(column.name, "")
        key, title = ("mean", "Mean") if kind == "mean" else (f"on-{column.title}", column.title)
        return PageColumn(key, title, hint, cells, ascending=sign < 0, kind=kind, source=column)

    def _decision_columns(self, view: View) -> Iterator[PageColumn]:
        """Yield the columns that a reader needs to judge a metric that depends on a decision."""
        if METRICS[view.metric].needs_decision:
            cells = [
                self._cell(row.known_sample_summary("known_recall", view.point))
                for row in view.rows
            ]
            hint = "The share of the known test samples that the method accepts."
            yield PageColumn("accepted", "Known accepted", hint, cells)
        if view.metric == "macro_f1":
            mean = self.run_group.mean
            cells = [self._cell(row.value(mean, "floor", view.point).summary) for row in view.rows]
            hint = "The mean macro-F1 of the same classifier if it rejects nothing."
            yield PageColumn("floor", "F1 floor", hint, cells)

    def _run_columns(self, rows: Sequence[Row]) -> Iterator[PageColumn]:
        """Yield the columns that every view has: accuracy, training time and seeds."""
        cells = [self._cell(row.known_sample_summary("accuracy", NATIVE)) for row in rows]
        yield PageColumn("accuracy", "Accuracy", "On known samples, rejecting none.", cells)
        cells = [_training_cell(row) for row in rows]
        hint = "On the machine that made each run, so times do not compare."
        yield PageColumn("training", "Training", hint, cells, ascending=True)
        cells = [self._seeds_cell(row) for row in rows]
        yield PageColumn("seeds", "Seeds", "How many runs the figures pool.", cells)

    def _cell(self, summary: Summary | None) -> PageCell:
        if summary is None:
            return PageCell()
        return PageCell(self.options.figure(summary.mean), sort_value=summary.mean)

    def _cell_with_interval(self, summary: Summary, row: Row, best_text: str | None) -> PageCell:
        text = self.options.figure(summary.mean)
        if interval := summary.clipped_interval():
            low, high = map(self.options.figure, interval)
            small_print = f"{low} to {high}"
        else:
            small_print = "one seed"
        if summary.n > 1 and summary.n != row.count:
            small_print += f", n = {summary.n}"
        return PageCell(text, small_print, summary.mean, best=text == best_text)

    def _seeds_cell(self, row: Row) -> PageCell:
        remarks = []
        if mark := self.unchecked_marks[row.label]:
            remarks.append(mark)
        if row.failures:
            remarks.append(f"{len(row.failures)} failed")
        return PageCell(str(row.count), ", ".join(remarks), row.count)

    def _quoted_lines(self, view: View) -> list[QuotedLine]:
        """Return the published figures for a view, first those of the methods that were run here.

        The lines end at the last column that has a published figure, because the name of the
        source takes the remaining columns.
        """
        if view.point != NATIVE:
            return []
        lines = []
        width = 0
        for quote in published.quotes(self.run_group, view.metric, view.point):
            cells = [self._quoted_cell(quote, column, view) for column in view.columns]
            if filled := [index for index, cell in enumerate(cells) if cell.text]:
                lines.append((quote, cells))
                width = max(width, filled[-1] + 1)

        def order(line: QuotedLine) -> tuple[bool, str]:
            quote, _ = line
            return not quote.counterpart(self.run_group), quote.method.lower()

        return [(quote, cells[:width]) for quote, cells in sorted(lines, key=order)]

    def _quoted_cell(self, quote: published.Quote, column: PageColumn, view: View) -> PageCell:
        figure = self.options.figure
        if column.key == "accuracy" and quote.accuracy:
            return PageCell(figure(quote.accuracy))
        if not column.source or column.source.name not in quote.values:
            return PageCell()
        difference = quote.difference(self.run_group, column.source, view.metric, view.point)
        small_print = "" if difference is None else f"ours {figure(difference, '+')}"
        return PageCell(figure(quote.values[column.source.name]), small_print)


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


def pages(run_groups: Sequence[RunGroup]) -> list[TablePage]:
    """Return a page for each run group, starting with the run group that has the most runs."""
    largest_first = sorted(run_groups, key=_run_count, reverse=True)
    return [TablePage(run_group, _page_name(run_group)) for run_group in largest_first]


def _run_count(run_group: RunGroup) -> int:
    return sum(len(row.runs) for row in run_group.rows)


def _page_name(run_group: RunGroup) -> str:
    """Return a file name that depends on no other run group, so that shared links keep working.

    A title names the data's identity only to tell two run groups apart, so that part is left out.
    """
    dataset = run_group.spec.dataset
    title = run_group.title.removesuffix(f", data {dataset.identity()[:8]}")
    digest = digest_of((title, dataset.identity()))
    return f"{slug(dataset.name)}-{run_group.spec.preset}-{digest[:6]}"
