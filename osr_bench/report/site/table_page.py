"""Gather what the page of one run group shows. The site calls a run group a table.

The page holds a view of the ranking for every metric and decision, and shows one view at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from osr_bench.core.files import digest_of, slug
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import NATIVE
from osr_bench.report.options import Options
from osr_bench.report.site import guide, published_table, run_page, visitor_notes
from osr_bench.report.site.page_columns import ColumnMaker, PageColumn
from osr_bench.report.site.published_table import PublishedTable
from osr_bench.report.site.ranking import HEADLINES, Ranking, Rankings
from osr_bench.report.tables import notes
from osr_bench.results import grid_winners
from osr_bench.results.grouping import RunGroup, starting_weights


@dataclass(frozen=True)
class View:
    """A ranking with the columns and the notes that the page shows for it."""

    ranking: Ranking
    columns: list[PageColumn]
    notes: list[str]


class TablePage:
    """The page of one run group, as `table.html` and `index.html` read it."""

    def __init__(self, rankings: Rankings) -> None:
        self.rankings = rankings
        self.run_group = run_group = rankings.run_group
        self.name = _page_name(run_group)
        self.options = Options().for_run_groups([run_group])
        self.dataset = guide.describe_dataset(run_group)
        self.unknown_sets = guide.describe_unknown_sets(run_group)
        self.methods = {row.label: guide.describe_method(row) for row in run_group.rows}
        table = run_page.TableLink(self.name, run_group.full_title, self.options)
        self.run_pages = [page for row in run_group.rows for page in run_page.pages(row, table)]

    def views(self) -> Iterator[View]:
        """Yield a view for each metric and operating point that has figures."""
        maker = ColumnMaker(self.run_group, self.options, self.unknown_sets)
        for metric, point in self.rankings.offered:
            ranking = self.rankings.by(metric, point)
            yield View(ranking, maker.columns(ranking), list(self._notes_of(ranking)))

    @cached_property
    def metrics(self) -> list[str]:
        """The names of the metrics in the page's menu."""
        return list(dict.fromkeys(metric for metric, _ in self.rankings.offered))

    @cached_property
    def published(self) -> dict[str, PublishedTable]:
        """The published figures, by the metric whose native view shows them."""
        return {
            metric: table
            for metric, point in self.rankings.offered
            if point == NATIVE
            and (table := published_table.of_metric(self.run_group, metric, self.options))
        }

    @property
    def preset_description(self) -> str | None:
        """The preset's description, if the runs trained their networks from scratch."""
        spec = self.run_group.spec
        return guide.PRESETS[spec.preset] if starting_weights(spec) == "scratch" else None

    @property
    def headlines(self) -> list[Ranking]:
        """The rankings whose leaders the front page names."""
        return [self.rankings.by(metric, point) for metric, point in HEADLINES]

    @property
    def has_our_methods(self) -> bool:
        return any(method.is_ours for method in self.methods.values())

    @property
    def warnings(self) -> list[str]:
        defects = visitor_notes.of_defects(self.run_group.rows)
        return [*defects, *notes.of_advantages(self.run_group)]

    @property
    def notes(self) -> Iterator[str]:
        """Yield the notes that hold for every view."""
        run_group = self.run_group
        if mean_note := visitor_notes.of_mean(run_group):
            yield mean_note
        absent = [column.title for column in run_group.columns if not column.identity]
        yield from visitor_notes.of_absent_sets(absent)
        yield from run_group.caveats
        if any(map(visitor_notes.unchecked_mark, run_group.rows)):
            yield visitor_notes.UNCHECKED_NOTE
        if grid_winners.grids(run_group):
            yield notes.ORACLE
        if "holdout" in run_group.judges:
            for choice in grid_winners.choices(run_group, "holdout", NATIVE):
                yield f"Chosen on held-out known classes instead: {choice.row.label}."

    def _notes_of(self, ranking: Ranking) -> Iterator[str]:
        metric, point = ranking.metric, ranking.point
        if METRICS[metric].needs_decision:
            yield from notes.of_thresholds(self.run_group.rows, Options((metric,), point))
        yield from visitor_notes.of_convention(self.run_group, metric)
        yield from visitor_notes.of_empty_cells(self.run_group, metric, point)


def pages(all_rankings: Sequence[Rankings]) -> list[TablePage]:
    """Return a page for each run group, starting with the run group that has the most runs."""
    table_pages = map(TablePage, all_rankings)
    return sorted(table_pages, key=lambda page: _run_count(page.run_group), reverse=True)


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
