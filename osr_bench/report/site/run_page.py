"""What the leaderboard shows of one run. All of its figures are of the native decision."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
from markupsafe import Markup

from osr_bench.core import progress
from osr_bench.errors import OsrBenchError
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import CALIBRATED, NATIVE
from osr_bench.report.figures import charts
from osr_bench.report.figures.charts import Chart, Series
from osr_bench.report.site import svg
from osr_bench.report.site.gallery import Gallery
from osr_bench.report.tables import classes
from osr_bench.results import measuring
from osr_bench.results import predictions as stored
from osr_bench.results.labels import command, run_label, show_value, without_folders
from osr_bench.results.pooling import Row
from osr_bench.results.record import Record
from osr_bench.results.runs import File, Measurement

NEIGHBOURS = 10  # the seeds on each side that a page links to
MATRIX_CLASSES = 25  # of a larger confusion matrix, only the largest errors are listed
LISTED = 10


@dataclass(frozen=True)
class Page:
    name: str  # of its file
    file: File[Record]
    seeds: Sequence[tuple[str, str]]  # the name and the link's text of its neighbours and itself
    run_group: tuple[str, str]  # the name and the title

    def surroundings(self) -> object:
        """All that it shows beside its record."""
        return self.name, self.seeds, self.run_group


def pages(row: Row, run_group_name: str, run_group_title: str) -> list[Page]:
    """One for each record. A run has several only if folders were merged."""
    named = [
        (run.record.key + (part := f".{at}" * (at > 1)), f"{run.record.spec.seed}{part}", file)
        for run in row.runs
        for at, file in enumerate(run.files, 1)
    ]
    links, run_group = [(name, text) for name, text, _ in named], (run_group_name, run_group_title)
    return [
        Page(name, file, links[max(at - NEIGHBOURS, 0) : at + NEIGHBOURS + 1], run_group)
        for at, (name, _, file) in enumerate(named)
    ]


def build(page: Page, gallery: Gallery | None) -> tuple[dict[str, Any], dict[str, bytes] | None]:
    """The template's context, and the images that it refers to: None if they cannot be had."""
    record, spec = page.file.content, page.file.content.spec
    context: dict[str, Any] = {
        "page": page,
        "record": record,
        "title": run_label(spec, record.request),
        "command": _command(record),
        "params": {name: show_value(value) for name, value in spec.params.items()},
        "recipe": {k: show_value(v) for k, v in spec.recipe.model_dump(mode="json").items() if v},
        "backbone": {
            k: ", ".join(v) if isinstance(v, list) else v for k, v in record.backbone_facts.items()
        },
        "checked": stored.lie_beside(record, page.file.path),
        "figures": list(_figures(page.file)),
        "rule": NATIVE.for_method(own_rule=record.own_rule).rule,
        "doubts": list(measuring.doubts(record, CALIBRATED, record.validation_count)),
        "confusions": dict(_confusions(record)),
        "fates": [],
        "mistakes": {},
    }
    drawn: list[Chart] = []
    assets: dict[str, bytes] | None = {}
    if context["checked"] and record.cells:
        saved = stored.load(record, page.file.path)
        drawn += charts.of_run(record, saved, NATIVE).values()
        if record.own_rule or record.threshold is not None:
            fates = classes.fates(record, saved, NATIVE)[:-1]
            context["fates"] = [(f, f.as_table("", LISTED)) for f in fates if len(f.classes) > 1]
            if gallery and spec.dataset.sample_kind.is_image:
                try:
                    context["mistakes"], assets = gallery.of(page.name, record, saved)
                except OsrBenchError as error:
                    progress.warn(f"No images for {context['title']}: {error}")
                    assets = None
    else:
        drawn += _stored_f1(record)
    context["charts"] = list(map(svg.placed, [*drawn, *_training(record)]))
    return context, assets


def _figures(file: File[Record]) -> Iterator[tuple[str, str, list[float | str]]]:
    """Each metric's title and meaning, and its value or reason for each unknown set."""
    found = [Measurement(name, cell, file) for name, cell in file.content.cells.items()]
    for name, metric in METRICS.items():
        for point in (NATIVE, CALIBRATED)[: 1 + metric.needs_decision]:
            title = metric.title + f", {point.decision}" * metric.needs_decision
            yield title, metric.meaning, [measuring.value(one, name, point) for one in found]


def _stored_f1(record: Record) -> list[Chart]:
    rule = NATIVE.for_method(own_rule=record.own_rule).rule
    chart = Chart("F1 against acceptance (its peak is an oracle)", *charts.AXES["f1"], dots=rule)
    for name, cell in record.cells.items():
        if (curve := cell.curves.get("calibrated")) and (own := cell.decisions.get("native")):
            x, y = (np.array(curve[metric]) for metric in ("known_recall", "macro_f1"))
            dot = own.metrics["known_recall"], own.metrics["macro_f1"]
            chart.traces.append(Series(name, x, y, dot))
    return [chart] if chart.traces else []


def _training(record: Record) -> Iterator[Chart]:
    whose = "Training" if record.spec.own_network else "Training of the backbone"
    for field, words in (("loss", "training loss"), ("accuracy", "validation accuracy")):
        points = [(e.epoch, v) for e in record.curve if (v := getattr(e, field)) is not None]
        if len(points) > 1:
            x, y = np.array(points).T
            yield Chart(whose, "epoch", words, [Series(words, x, y)])


def _confusions(record: Record) -> Iterator[tuple[str, dict[str, Any]]]:
    """From the record alone, so that they need no predictions."""
    names = (*record.spec.dataset.classes, "unknown")
    for name, cell in record.cells.items():
        if (decided := cell.decisions.get("native")) and decided.confusion:
            counts = np.array(decided.confusion)
            if len(names) <= MATRIX_CLASSES + 1:
                shades = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)) * 9
                pairs = np.stack([shades.round().astype(int), counts], axis=2).tolist()
                cells = ((f'<td class="s{s}">{n or ""}</td>' for s, n in row) for row in pairs)
                rows = [Markup("".join(row)) for row in cells]  # of whole numbers alone
                yield name, {"names": names, "rows": rows}
            else:
                np.fill_diagonal(counts, 0)
                worst = np.argsort(-counts, axis=None, kind="stable")[:LISTED]
                places = (divmod(int(at), len(names)) for at in worst if counts.flat[at])
                yield name, {"errors": [(names[r], names[c], counts[r, c]) for r, c in places]}


def _command(record: Record) -> str:
    """Without the folders of the machine that ran it, which a public page should not show."""
    request, data = record.request, record.request.data

    def short(reference: str) -> str:
        name = PureWindowsPath(reference).name  # it splits at either slash
        on_the_hub = re.fullmatch(r"hf:\w[\w./:-]+", reference)
        return reference if name == reference or on_the_hub else f"./{name}"

    changes = {
        "method": short(request.method),
        "data": data.model_copy(
            update={
                "reference": short(data.reference),
                "unknown_paths": tuple(map(short, data.unknown_paths)),
            }
        ),
        "checkpoint": request.checkpoint and short(request.checkpoint),
        "auxiliary": request.auxiliary and short(request.auxiliary),
        "backbone": request.backbone and without_folders(request.backbone),
    }
    return command(record.spec, request.model_copy(update=changes), record.columns)
