"""Arrays and data sets that a user passes from Python. They become files, for the workers."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import digest_of, publish, publishing
from osr_bench.core.schema import parse
from osr_bench.data.user import cached_collections
from osr_bench.data.user.collection import SPLITS, class_name
from osr_bench.data.user.description import Description
from osr_bench.data.user.readers import hugging_face, tables, torch_datasets
from osr_bench.data.user.readers.numpy_files import plain
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.storage import cache
from osr_bench.storage.writer import EntryWriter


def is_dataset(thing: Any) -> bool:
    return hugging_face.is_object(thing) or torch_datasets.is_object(thing)


def stored(given: Mapping[str, Any], root: Path) -> Path:
    """Returns the path of the data's description.

    `given` names its arrays as an .npz file does, or has data sets as "known", or as "train",
    "test" and perhaps "validation". It may also have a "name", "mirror", "classes" and "columns",
    as a description does, and under "unknown" each unknown set's samples.
    """
    known, files = dict(given), dict[str, dict[str, Array]]()
    name, mirror = class_name(str(known.pop("name", "arrays"))), bool(known.pop("mirror", False))
    hints: dict[str, Any] = {key: known.pop(key) for key in ("classes", "columns") if key in known}
    if "classes" in hints:
        hints["classes"] = plain(hints["classes"], "'classes'").tolist()
    described = parse(Description, {"known": name, **hints}, "key of the data set")
    sets = known.pop("unknown", {})
    if is_dataset(sets) or not isinstance(sets, Mapping):
        sets = {"unknown": sets}

    def line(key: str, samples: Any, file: str, *, labelled: bool) -> str:
        if is_dataset(samples):
            file = str(_kept(samples, key, root, described.columns, labelled=labelled))
        else:
            arrays = samples if isinstance(samples, Mapping) else {"x": samples}
            files[file] = {
                str(k): plain(v, repr(k if labelled else key)) for k, v in arrays.items()
            }
        return f"{key if labelled else _quoted(key)} = {_quoted(file)}"

    lines = [f"name = {_quoted(name)}", f"mirror = {str(mirror).lower()}"]
    lines.append(f"classes = {_quoted(described.classes)}")
    for key, value in described.columns.model_dump(exclude_defaults=True).items():
        lines.append(f"columns.{key} = {_quoted(value)}")
    if any(map(is_dataset, known.values())):
        parts = [SPLITS.get(str(key).lower(), key) for key in known]
        if sorted(parts) not in (["known"], ["test", "train"], ["test", "train", "validation"]):
            raise UsageError(
                'Give data sets as "train", "test" and perhaps "validation", not as '
                f"{', '.join(known)}."
            )
        known = dict(zip(parts, known.values(), strict=True))
    else:
        known = {"known": known}
    lines += [line(key, one, f"{key}.npz", labelled=True) for key, one in known.items()]
    lines.append("[unknown]")
    for index, (title, samples) in enumerate(sets.items()):
        lines.append(line(str(title), samples, f"unknown-{index}.npz", labelled=False))
    content = {file: {k: _digest(a) for k, a in arrays.items()} for file, arrays in files.items()}
    folder = cache.dataset_folder(root, digest_of([content, lines]))
    if not (description := folder / "arrays.toml").exists():
        for file, arrays in files.items():
            with publishing(folder / file) as partial, partial.open("wb") as out:
                np.savez(out, **arrays)  # type: ignore[arg-type]
        EntryWriter(folder / "notes.json").finish({"label": f"{name}, as passed from Python"})
        publish(description, "\n".join(lines))
    cache.note_use(folder)
    return description


def _kept(dataset: Any, name: str, root: Path, named: tables.Columns, *, labelled: bool) -> Path:
    if hugging_face.is_object(dataset):
        found = hugging_face.read(dataset, name, named, labelled=labelled)
    else:
        found = torch_datasets.read(dataset, name, root, labelled=labelled)
    return cached_collections.of_object(root, found, f"{name}, as passed from Python")


def _quoted(value: object) -> str:
    """Return text, a flag or a list of texts as TOML writes it."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _digest(array: Array) -> str:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.shape} {array.dtype.str} {hashlib.sha256(content.data).hexdigest()}"
