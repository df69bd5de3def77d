"""Write the command that repeats a run, without the folders of the machine that ran it."""

import re
from pathlib import PureWindowsPath

from osr_bench.results.labels import command, without_folders
from osr_bench.results.record import Record


def public_command(record: Record) -> str:
    """Return the command with each path shortened, as a public page should show no folder."""
    request = record.request
    data_changes = {
        "reference": _shortened(request.data.reference),
        "unknown_paths": tuple(map(_shortened, request.data.unknown_paths)),
        "shift": tuple(map(_shortened, request.data.shift)),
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
