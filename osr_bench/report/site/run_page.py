"""Name the leaderboard's page of each run, and gather what the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from osr_bench.core import progress
from osr_bench.errors import OsrBenchError
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.report.options import Options
from osr_bench.report.site import run_charts, run_decisions, visitor_notes
from osr_bench.report.site.gallery import Gallery
from osr_bench.report.site.public_command import public_command
from osr_bench.results import predictions
from osr_bench.results.labels import run_label, show_value
from osr_bench.results.pooling import Column, Row
from osr_bench.results.record import Record
from osr_bench.results.runs import File, Run

NEIGHBOURS = 10  # A page links to this many seeds on each side of its own.


class TableLink(NamedTuple):
    """The page that ranks a run: its name, its title and its way of writing figures."""

    name: str
    title: str
    options: Options


@dataclass(frozen=True)
class RunPage:
    """The page of one record.

    Attributes:
        name: The name of the page's file, without the suffix.
        file: The record.
        seed_links: The page's name and the link's text, for this seed and for its neighbours.
        table: The page that ranks the run.
    """

    name: str
    file: File[Record]
    seed_links: Sequence[tuple[str, str]]
    table: TableLink

    def surroundings(self) -> object:
        """Return all that the page shows beside its record, for the page's stamp."""
        return self.name, self.seed_links, self.table


def pages(row: Row, table: TableLink) -> list[RunPage]:
    """Return a page for each record of a row. A run has several only if folders were merged."""
    files = []
    links = []
    for run in row.runs:
        for file in run.files:
            suffix = _suffix(run, file)
            files.append(file)
            links.append((f"{run.record.key}{suffix}", f"{run.record.spec.seed}{suffix}"))
    run_pages = []
    for index, (name, _) in enumerate(links):
        neighbours = links[max(index - NEIGHBOURS, 0) : index + NEIGHBOURS + 1]
        run_pages.append(RunPage(name, files[index], neighbours, table))
    return run_pages


def first_name(row: Row) -> str:
    """Return the name of the page of a row's first run, or "" if no run has finished."""
    return row.runs[0].record.key if row.runs else ""


def name_behind(row: Row, column: Column, metric: str, point: OperatingPoint) -> str:
    """Return the name of the page of the first run that has a part in a figure."""
    seeds = row.by_seed(column, metric, point)
    run = next(run for run in row.runs if run.record.spec.seed in seeds)
    measurement = (column.members or [column])[0].measurement_of(run)
    return run.record.key + (_suffix(run, measurement.file) if measurement else "")


def build(page: RunPage, gallery: Gallery | None) -> tuple[dict[str, Any], dict[str, bytes] | None]:
    """Return the template's context, and the image files that the page refers to.

    The files are None if the gallery cannot read the run's data.
    """
    record = page.file.content
    context = _context_from_record(page)
    has_samples = context["checked"] and record.cells
    saved = predictions.load(record, page.file.path) if has_samples else None
    decisions = run_decisions.of_run(page.file, saved)
    context |= {"decisions": decisions, "charts": run_charts.placed(record, saved, decisions)}
    image_files: dict[str, bytes] = {}
    if saved and gallery and record.spec.dataset.sample_kind.is_image:
        try:
            for decision in decisions:
                if not decision.why_undecided:
                    decision.mistakes = gallery.mistakes(
                        page.name, record, saved, decision.point, image_files
                    )
        except OsrBenchError as error:
            progress.warn(f"No images for {context['title']}: {error}")
            return context, None
    return context, image_files


def _suffix(run: Run, file: File[Record]) -> str:
    """Return what tells the pages of a run's records apart. The newest record has no suffix."""
    index = next(index for index, other in enumerate(run.files) if other is file)
    return f".{index + 1}" if index else ""


def _context_from_record(page: RunPage) -> dict[str, Any]:
    """Return the part of the context that depends on no decision."""
    record = page.file.content
    recipe = record.spec.recipe.model_dump(mode="json")
    return {
        "page": page,
        "record": record,
        "title": run_label(record.spec, record.request),
        "command": public_command(record),
        "params": {name: show_value(value) for name, value in record.spec.params.items()},
        "recipe": {name: show_value(value) for name, value in recipe.items() if value},
        "backbone": {
            name: ", ".join(fact) if isinstance(fact, list) else fact
            for name, fact in record.backbone_facts.items()
        },
        "checked": predictions.exist_for(record, page.file.path),
        "notes": list(visitor_notes.of_absent_sets(list(record.missing))),
    }
