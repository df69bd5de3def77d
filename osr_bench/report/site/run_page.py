"""What the leaderboard shows of one run."""

import io
import re
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from osr_bench import progress, registry
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.store import DataStore
from osr_bench.errors import OsrBenchError, UsageError
from osr_bench.report import figures
from osr_bench.results import predictions as stored
from osr_bench.results.labels import command, run_label, show_value, without_folders
from osr_bench.results.record import Record
from osr_bench.results.runs import File, Run

MISTAKES = 12  # images of each unknown set


@dataclass(frozen=True)
class Page:
    name: str  # of its file
    link: str  # the text of links to it
    file: File[Record]


def pages(run: Run) -> list[Page]:
    """One for each of its records. It has several only if folders were merged."""
    key, seed = run.record.key, run.record.spec.seed
    return [
        Page(f"{key}.{number}", f"{seed}.{number}", file)
        if number > 1
        else Page(key, str(seed), file)
        for number, file in enumerate(run.files, 1)
    ]


def build(page: Page, *, images: bool) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The template's context, and the files that the page refers to."""
    record, path = page.file.content, page.file.path
    spec = record.spec
    context: dict[str, Any] = {
        "record": record,
        "title": run_label(spec, record.request),
        "command": _command(record),
        "params": {name: show_value(value) for name, value in spec.params.items()},
        "recipe": {k: show_value(v) for k, v in spec.recipe.model_dump(mode="json").items() if v},
        "backbone": {
            k: ", ".join(v) if isinstance(v, list) else v for k, v in record.backbone.items()
        },
        "checked": stored.lie_beside(record, path),
        "figures": [],
        "mistakes": {},
    }
    if not context["checked"]:
        return context, {}
    predictions = stored.load(record, path)
    drawn = figures.draw(record, predictions, "svg", "native") if record.cells else {}
    assets = {f"{page.name}-{name}.svg": content for name, content in drawn.items()}
    context["figures"] = list(zip(drawn, assets, strict=True))
    if images and len(spec.dataset.shape) == 3:
        try:
            context["mistakes"] = _mistakes(page, predictions, assets)
        except OsrBenchError as error:
            progress.warn(f"No images for {context['title']}: {error}")
    return context, assets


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
        "backbone": request.backbone and without_folders(request.backbone),
    }
    return command(record.spec, request.model_copy(update=changes), record.columns)


def _mistakes(
    page: Page, predictions: stored.Predictions, assets: dict[str, bytes]
) -> dict[str, list[tuple[str, str, float]]]:
    """Each set's lowest-scoring unknowns: their file, the class given to them, and the score."""
    record = page.file.content
    if registry.split_file_reference(record.request.data.reference):
        raise UsageError("its data set is a Python file, which a record may not ask us to run.")
    data = OpenedDataset.open(record.request.data, DataStore(offline=True))
    shown: dict[str, list[tuple[str, str, float]]] = {}
    for column, (name, one) in enumerate(predictions.unknown.items()):
        if (part := data.unknown(name)).digest != record.cells[name].digest:
            raise UsageError(f"{name} on this machine is not the data that the run saw.")
        for index in np.argsort(one.score, kind="stable")[:MISTAKES]:
            pixels, file = part.rows()[index[None]][0], io.BytesIO()
            Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
            assets[asset := f"{page.name}-{column}-{index}.png"] = file.getvalue()
            label = record.spec.dataset.classes[one.label[index]]
            shown.setdefault(name, []).append((asset, label, float(one.score[index])))
    return shown
