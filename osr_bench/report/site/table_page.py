"""The page of one run_group. It holds every view of the ranking, and shows one at a time."""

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
from osr_bench.report.site.ranking import Standing
from osr_bench.report.tables import notes
from osr_bench.results import column_ranks, grid_winners
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

RATES = (0.8, 0.9, USUAL_RATE, 0.98, 0.99)
HEADLINES = ("macro_f1", NATIVE), ("macro_f1", CALIBRATED), ("auroc", NATIVE)


@dataclass(frozen=True)
class Shown:
    """A cell, as the page shows it."""

    text: str = ""
    below: str = ""
    value: float | None = None  # to sort by
    best: bool = False
    hint: str = ""


@dataclass
class Heading:
    key: str  # in the address
    title: str
    hint: str
    entries: list[Shown]
    rising: bool = False  # whether the best comes first in rising order
    kind: str = ""  # "mean", or "apart" for a set that is not in the mean
    column: Column | None = None


@dataclass
class View:
    metric: str
    point: OperatingPoint
    standings: list[Standing]
    headings: list[Heading] = field(default_factory=list)
    quotes: list[tuple[published.Quote, list[Shown]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def lines(self) -> list[tuple[Shown, ...]]:
        """One for each standing."""
        return list(zip(*(heading.entries for heading in self.headings), strict=True))

    @property
    def address(self) -> str:
        decided = METRICS[self.metric].needs_decision
        rate = f"&accept={self.point.accept}" * (self.point.decision != "native")
        return f"metric={self.metric}" + f"&decision={self.point.decision}{rate}" * decided


class TablePage:
    def __init__(self, run_group: RunGroup, name: str) -> None:
        self.run_group, self.name, self.options = (
            run_group,
            name,
            Options().for_run_groups([run_group]),
        )
        self.described, self.preset = (
            guide.of_dataset(run_group),
            guide.PRESETS[run_group.spec.preset],
        )
        self.sets = {
            column.name: guide.about_set(run_group, column.name) for column in run_group.columns
        }
        self.summaries = {row.label: guide.of_method(row).summary for row in run_group.rows}
        self.marks = {row.label: ranking.unchecked(row) for row in run_group.rows}
        of_rows = {
            row.label: run_page.pages(row, name, run_group.full_title) for row in run_group.rows
        }
        self.links = {label: pages[0].name for label, pages in of_rows.items() if pages}
        self.run_pages = [page for pages in of_rows.values() for page in pages]

    @cached_property
    def views(self) -> list[View]:
        """The data set's usual one first. A rate that no record can show is not offered."""
        usual = [name for name in self.run_group.convention.metrics if name in METRICS][:1]
        points = NATIVE, *(OperatingPoint("calibrated", rate) for rate in RATES)
        views = (
            View(metric, point, ranking.ranked(self.run_group, metric, point))
            for metric in dict.fromkeys([*usual, *METRICS])
            for point in points[: None if METRICS[metric].needs_decision else 1]
        )
        kept = (v for v in views if v.point.accept == USUAL_RATE or v.standings[0].rank)
        return list(map(self._filled, kept))

    @property
    def rates(self) -> list[float]:
        return sorted({view.point.accept for view in self.views})

    @property
    def headlines(self) -> list[View]:
        return [next(v for v in self.views if (v.metric, v.point) == key) for key in HEADLINES]

    @property
    def warnings(self) -> list[str]:
        return list(notes.of_advantages(self.run_group))

    @property
    def notes(self) -> Iterator[str]:
        """Those that hold for every view."""
        run_group = self.run_group
        yield f"{ranking.mean_of(run_group)} {ranking.TIES}"
        yield from notes.of_defects(run_group.rows, self.options)
        yield from run_group.caveats
        if any(self.marks.values()):
            yield ranking.UNCHECKED
        if grid_winners.grids(run_group):
            yield notes.ORACLE
        for one in (
            grid_winners.choices(run_group, "holdout", NATIVE)
            if "holdout" in run_group.judges
            else ()
        ):
            yield f"Chosen on held-out known classes instead: {one.row.label}."

    def _filled(self, view: View) -> View:
        run_group, metric, point = self.run_group, view.metric, view.point
        mean, rows = run_group.mean, [one.row for one in view.standings]
        apart = [column for column in run_group.measured if column not in mean.members]
        usual = [column for column in run_group.shown if column.identity or column.members]
        view.headings = [self._of_column(view, mean, "mean")] * (len(mean.members) != 1)
        view.headings += [self._of_column(view, c, "") for c in usual if c not in apart]
        view.headings += self._beside(rows, metric, point)
        view.headings += [self._of_column(view, column, "apart") for column in apart]
        view.headings += self._about(rows)
        for quote in published.quotes(run_group, metric, point) if point == NATIVE else ():
            cells = [self._quoted(quote, heading, view) for heading in view.headings]
            view.quotes += [(quote, cells)] * any(cell.text for cell in cells)
        filled = (at for _, cells in view.quotes for at, cell in enumerate(cells, 1) if cell.text)
        width = max(filled, default=0)  # the source takes the columns after these
        view.quotes = [(quote, cells[:width]) for quote, cells in view.quotes]
        view.quotes.sort(
            key=lambda pair: (not pair[0].counterpart(run_group), pair[0].method.lower())
        )
        options = Options((metric,), point)
        if METRICS[metric].needs_decision:
            view.notes += notes.of_thresholds(run_group.rows, options)
        view.notes += filter(None, [run_group.convention.notes.get(metric)])
        view.notes += dict.fromkeys(notes.reasons(run_group, options))
        return view

    def _of_column(self, view: View, column: Column, kind: str) -> Heading:
        rows, sign = [one.row for one in view.standings], column_ranks.sign_of(view.metric)
        values = [row.value(column, view.metric, view.point) for row in rows]
        means = [value.summary.mean for value in values if value.summary]
        best = self.options.figure(max(means, key=lambda m: sign * m)) if len(means) > 1 else None
        entries = [
            self._pooled(value.summary, row, best)
            if value.summary
            else Shown((value.reason or "").partition(":")[0], hint=value.reason or "")
            for row, value in zip(rows, values, strict=True)
        ]
        members = ", ".join(member.title for member in column.members)
        hint = f"The mean of {members}." if members else self.sets.get(column.name, "")
        key, title = ("mean", "Mean") if kind == "mean" else (f"on-{column.title}", column.title)
        return Heading(key, title, hint, entries, sign < 0, kind, column)

    def _pooled(self, summary: Summary, row: Row, best: str | None) -> Shown:
        text, interval = self.options.figure(summary.mean), summary.clipped_interval()
        below = "{} to {}".format(*map(self.options.figure, interval)) if interval else "one seed"
        below += f", n = {summary.n}" * (1 < summary.n != row.count)
        return Shown(text, below, summary.mean, text == best)

    def _plain(self, summary: Summary | None) -> Shown:
        return Shown(self.options.figure(summary.mean), value=summary.mean) if summary else Shown()

    def _beside(self, rows: Sequence[Row], metric: str, point: OperatingPoint) -> Iterator[Heading]:
        if METRICS[metric].needs_decision:
            accepted = [self._plain(row.of_known("known_recall", point)) for row in rows]
            hint = "The share of the known test samples that the method accepts."
            yield Heading("accepted", "Known accepted", hint, accepted)
        if metric == "macro_f1":
            mean = self.run_group.mean
            floors = [self._plain(row.value(mean, "floor", point).summary) for row in rows]
            hint = "The mean macro-F1 of the same classifier if it rejects nothing."
            yield Heading("floor", "F1 floor", hint, floors)

    def _about(self, rows: Sequence[Row]) -> Iterator[Heading]:
        accuracies = [self._plain(row.of_known("accuracy", NATIVE)) for row in rows]
        yield Heading("accuracy", "Accuracy", "On known samples, rejecting none.", accuracies)
        hint = "On the machine that made each run, so times do not compare."
        yield Heading("training", "Training", hint, list(map(_training, rows)), rising=True)
        counts = []
        for row in rows:
            below = [self.marks[row.label], f"{len(row.failures)} failed" * bool(row.failures)]
            counts.append(Shown(str(row.count), ", ".join(filter(None, below)), row.count))
        yield Heading("seeds", "Seeds", "How many runs the figures pool.", counts)

    def _quoted(self, quote: published.Quote, heading: Heading, view: View) -> Shown:
        column, figure = heading.column, self.options.figure
        if heading.key == "accuracy" and quote.accuracy:
            return Shown(figure(quote.accuracy))
        if not column or column.name not in quote.values:
            return Shown()
        ahead = quote.difference(self.run_group, column, view.metric, view.point)
        below = "" if ahead is None else f"ours {figure(ahead, '+')}"
        return Shown(figure(quote.values[column.name]), below)


def _training(row: Row) -> Shown:
    if not (where := row.runs and row.records[0].trained_on):
        return Shown()
    seconds, device = row.seconds("training", "fit"), str(where.get("device", ""))
    below = device + f" ×{where.get('threads')}" * (device == "cpu")
    return Shown(progress.duration(seconds), below, seconds, hint=str(where.get("name", "")))


def pages(run_groups: Sequence[RunGroup]) -> list[TablePage]:
    """The fullest first. A name depends on its own run_group alone, so shared links last."""
    fullest = sorted(
        run_groups, key=lambda run_group: -sum(len(row.runs) for row in run_group.rows)
    )
    return [TablePage(run_group, _name(run_group)) for run_group in fullest]


def _name(run_group: RunGroup) -> str:
    data = run_group.spec.dataset
    footing = run_group.title.removesuffix(f", data {data.identity()[:8]}"), data.identity()
    return f"{slug(data.name)}-{run_group.spec.preset}-{digest_of(footing)[:6]}"
