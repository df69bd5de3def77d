"""Gather what the leaderboard's page of one run shows. Its charts mark the native decision."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
from markupsafe import Markup

from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.errors import OsrBenchError
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import CALIBRATED, NATIVE
from osr_bench.report.figures import charts
from osr_bench.report.figures.charts import Chart, Series
from osr_bench.report.site import svg
from osr_bench.report.site.gallery import Gallery
from osr_bench.report.tables import classes
from osr_bench.report.tables.table import Table
from osr_bench.results import class_outcomes, measuring, predictions
from osr_bench.results.labels import command, run_label, show_value, without_folders
from osr_bench.results.pooling import Row
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record
from osr_bench.results.runs import File, Measurement

NEIGHBOURS = 10  # A page links to this many seeds on each side of its own.
MAX_MATRIX_CLASSES = 25  # With more classes, a page lists only the largest errors.
MAX_LISTED = 10  # A list of errors or of classes has this many lines at most.


@dataclass(frozen=True)
class RunPage:
    """The page of one record.

    Attributes:
        name: The name of the page's file, without the suffix.
        file: The record.
        seed_links: The page's name and the link's text, for this seed and for its neighbours.
        table_name: The name of the page that ranks the run.
        table_title: The title of that page.
    """

    name: str
    file: File[Record]
    seed_links: Sequence[tuple[str, str]]
    table_name: str
    table_title: str

    def surroundings(self) -> object:
        """Return all that the page shows beside its record, for the page's stamp."""
        return self.name, self.seed_links, self.table_name, self.table_title


def pages(row: Row, table_name: str, table_title: str) -> list[RunPage]:
    """Return a page for each record of a row. A run has several only if folders were merged."""
    files = []
    links = []
    for run in row.runs:
        for number, file in enumerate(run.files, 1):
            suffix = f".{number}" if number > 1 else ""
            files.append(file)
            links.append((f"{run.record.key}{suffix}", f"{run.record.spec.seed}{suffix}"))
    run_pages = []
    for index, (name, _) in enumerate(links):
        neighbours = links[max(index - NEIGHBOURS, 0) : index + NEIGHBOURS + 1]
        run_pages.append(RunPage(name, files[index], neighbours, table_name, table_title))
    return run_pages


def build(page: RunPage, gallery: Gallery | None) -> tuple[dict[str, Any], dict[str, bytes] | None]:
    """Return the template's context, and the image files that the page refers to.

    The files are None if the gallery cannot read the run's data.
    """
    record = page.file.content
    context = _context_from_record(page)
    image_files: dict[str, bytes] | None = {}
    if context["checked"] and record.cells:
        saved = predictions.load(record, page.file.path)
        run_charts = list(charts.run_charts(record, saved, NATIVE).values())
        can_decide = record.own_rule or record.threshold is not None
        if can_decide:
            context["class_tables"] = _class_tables(record, saved)
        if can_decide and gallery and record.spec.dataset.sample_kind.is_image:
            try:
                context["mistakes"], image_files = gallery.mistakes(page.name, record, saved)
            except OsrBenchError as error:
                progress.warn(f"No images for {context['title']}: {error}")
                image_files = None
    else:
        run_charts = _charts_without_predictions(record)
    context["charts"] = [svg.placed(chart) for chart in (*run_charts, *_training_charts(record))]
    return context, image_files


def _context_from_record(page: RunPage) -> dict[str, Any]:
    """Return the part of the context that every run has, with or without its predictions."""
    record = page.file.content
    recipe = record.spec.recipe.model_dump(mode="json")
    return {
        "page": page,
        "record": record,
        "title": run_label(record.spec, record.request),
        "command": _public_command(record),
        "params": {name: show_value(value) for name, value in record.spec.params.items()},
        "recipe": {name: show_value(value) for name, value in recipe.items() if value},
        "backbone": {
            name: ", ".join(fact) if isinstance(fact, list) else fact
            for name, fact in record.backbone_facts.items()
        },
        "checked": predictions.exist_for(record, page.file.path),
        "metric_lines": list(_metric_lines(page.file)),
        "rule": NATIVE.for_method(own_rule=record.own_rule).rule,
        "doubts": list(measuring.doubts(record, CALIBRATED, record.validation_count)),
        "confusions": _confusions(record),
        "class_tables": {},
        "mistakes": {},
    }


def _metric_lines(file: File[Record]) -> Iterator[tuple[str, str, list[float | str]]]:
    """Yield each metric's title and meaning, and its value or reason for each unknown set."""
    measurements = [Measurement(name, cell, file) for name, cell in file.content.cells.items()]
    for name, metric in METRICS.items():
        if metric.needs_decision:
            titles = {point: f"{metric.title}, {point.decision}" for point in (NATIVE, CALIBRATED)}
        else:
            titles = {NATIVE: metric.title}
        for point, title in titles.items():
            values = [measuring.value(measurement, name, point) for measurement in measurements]
            yield title, metric.meaning, values


def _class_tables(record: Record, saved: Predictions) -> dict[str | None, Table]:
    """Return a table of the most accepted classes for each unknown set that has several."""
    *unknown_sets, _known_set = class_outcomes.of_run(record, saved, NATIVE)
    return {
        outcomes.name: classes.as_table(outcomes, "", MAX_LISTED)
        for outcomes in unknown_sets
        if len(outcomes.classes) > 1
    }


def _charts_without_predictions(record: Record) -> list[Chart]:
    """Return the chart of F1 at the rates that the record holds, or none if it holds no curve."""
    rule = NATIVE.for_method(own_rule=record.own_rule).rule
    chart = Chart(charts.RUN_TITLES["f1"], *charts.AXES["f1"], decision_label=rule)
    for name, cell in record.cells.items():
        curve = cell.curves.get("calibrated")
        native = cell.decisions.get("native")
        if curve and native:
            x, y = np.array(curve["known_recall"]), np.array(curve["macro_f1"])
            dot = native.metrics["known_recall"], native.metrics["macro_f1"]
            chart.traces.append(Series(name, x, y, dot))
    return [chart] if chart.traces else []


def _training_charts(record: Record) -> Iterator[Chart]:
    title = "Training" if record.spec.own_network else "Training of the backbone"
    curves = {
        "training loss": [(entry.epoch, entry.loss) for entry in record.curve],
        "validation accuracy": [(entry.epoch, entry.accuracy) for entry in record.curve],
    }
    for label, curve in curves.items():
        points = [(epoch, value) for epoch, value in curve if value is not None]
        if len(points) > 1:
            x, y = np.array(points).T
            yield Chart(title, "epoch", label, [Series(label, x, y)])


def _confusions(record: Record) -> dict[str, dict[str, Any]]:
    """Return each unknown set's confusion matrix, or its largest errors if the matrix is large.

    The counts come from the record, so they need no predictions.
    """
    known_classes = record.spec.dataset.classes
    class_names = (*known_classes, "unknown")
    confusions: dict[str, dict[str, Any]] = {}
    for set_name, cell in record.cells.items():
        native = cell.decisions.get("native")
        if not (native and native.confusion):
            continue
        counts = np.array(native.confusion)
        if len(known_classes) <= MAX_MATRIX_CLASSES:
            confusions[set_name] = {"names": class_names, "rows": _matrix_rows(counts)}
        else:
            confusions[set_name] = {"errors": _largest_errors(counts, class_names)}
    return confusions


def _matrix_rows(counts: Array) -> list[Markup]:
    """Return each row's cells as HTML, which needs no escaping as it holds only whole numbers.

    The style sheet shades the cells through the classes s1 to s9.
    """
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shades = (np.sqrt(shares) * 9).round().astype(int)
    rows = []
    for row_shades, row_counts in zip(shades.tolist(), counts.tolist(), strict=True):
        cells = (
            f'<td class="s{shade}">{count or ""}</td>'
            for shade, count in zip(row_shades, row_counts, strict=True)
        )
        rows.append(Markup("".join(cells)))
    return rows


def _largest_errors(counts: Array, class_names: Sequence[str]) -> list[tuple[str, str, int]]:
    """Return the true class, the predicted class and the count of the most frequent errors."""
    errors = counts.copy()
    np.fill_diagonal(errors, 0)
    largest = []
    for flat_index in np.argsort(-errors, axis=None, kind="stable")[:MAX_LISTED].tolist():
        true, predicted = divmod(flat_index, len(class_names))
        if count := int(errors[true, predicted]):
            largest.append((class_names[true], class_names[predicted], count))
    return largest


def _public_command(record: Record) -> str:
    """Return the command that repeats the run, without the folders of the machine that ran it.

    A public page should not show those folders.
    """
    request = record.request
    data_changes = {
        "reference": _shortened(request.data.reference),
        "unknown_paths": tuple(map(_shortened, request.data.unknown_paths)),
    }
    changes = {
        "method": _shortened(request.method),
        "data": request.data.model_copy(update=data_changes),
    }
    if request.checkpoint:
        changes["checkpoint"] = _shortened(request.checkpoint)
    if request.auxiliary:
        changes["auxiliary"] = _shortened(request.auxiliary)
    if request.backbone:
        changes["backbone"] = without_folders(request.backbone)
    return command(record.spec, request.model_copy(update=changes), record.columns)


def _shortened(reference: str) -> str:
    """Return a path as ./NAME. A plain name or a name on Hugging Face's hub stays as it is."""
    name = PureWindowsPath(reference).name  # A Windows path splits at either slash.
    on_the_hub = re.fullmatch(r"hf:\w[\w./:-]+", reference)
    return reference if name == reference or on_the_hub else f"./{name}"
