"""Arrays that a user passes from Python. They become files, which workers can read too."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench import cache
from osr_bench.data.own.collection import class_name
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.files import digest_of, publish, publishing


def plain(value: Any, name: str) -> Array:
    """A tensor, a list or a column as an array of numbers or of text."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(f"{name} is not an array: {error}") from None
    if array.dtype != object:
        return array
    if not all(isinstance(item, str) for item in array.flat):
        raise UsageError(f"{name} must hold numbers alone, or text alone.")
    return array.astype(str)


def stored(given: Mapping[str, Any], root: Path) -> Path:
    """Returns the path of the data's description.

    `given` names its arrays as an .npz file does. It may also have a "name", "mirror", and under
    "unknown" the samples of each unknown set.
    """
    known = dict(given)
    name, mirror = class_name(str(known.pop("name", "arrays"))), bool(known.pop("mirror", False))
    sets = known.pop("unknown", {})
    if not isinstance(sets, Mapping):
        sets = {"unknown": sets}
    files = {"known.npz": {str(key): plain(value, repr(key)) for key, value in known.items()}}
    lines = [f"name = {_quoted(name)}", f"mirror = {str(mirror).lower()}", 'known = "known.npz"']
    lines.append("[unknown]")
    for index, (title, samples) in enumerate(sets.items()):
        arrays = samples if isinstance(samples, Mapping) else {"x": samples}
        files[f"unknown-{index}.npz"] = {k: plain(v, repr(title)) for k, v in arrays.items()}
        lines.append(f'{_quoted(str(title))} = "unknown-{index}.npz"')
    content = {file: {k: _digest(a) for k, a in arrays.items()} for file, arrays in files.items()}
    folder = cache.dataset_folder(root, digest_of([content, lines]))
    if not (description := folder / "arrays.toml").exists():
        for file, arrays in files.items():
            with publishing(folder / file) as partial, partial.open("wb") as out:
                np.savez(out, **arrays)  # type: ignore[arg-type]
        publish(folder / "about.json", json.dumps({"label": f"{name}, as passed from Python"}))
        publish(description, "\n".join(lines))
    cache.note_use(folder)
    return description


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _digest(array: Array) -> str:
    return f"{array.shape} {array.dtype.str} {hashlib.sha256(array.tobytes()).hexdigest()}"
