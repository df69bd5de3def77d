"""Store the arrays and data sets that a user passes from Python as files, for the workers."""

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
from osr_bench.data.user.readers.numpy_files import as_array
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.storage import cache
from osr_bench.storage.writer import EntryWriter

NpzFiles = dict[str, dict[str, Array]]  # It holds the named arrays of each .npz file to be written.


def is_dataset(value: Any) -> bool:
    """Return whether a value is a data set of Hugging Face's library or of torch."""
    return hugging_face.is_object(value) or torch_datasets.is_object(value)


def store(data: Mapping[str, Any], root: Path) -> Path:
    """Store a user's objects in the cache, and return the path of their description.

    `data` names its arrays as an .npz file does, or has data sets as "known", or as "train",
    "test" and perhaps "validation". It may also have a "name", "mirror", "classes" and "columns",
    as a description does, and under "unknown" each unknown set's samples.
    """
    entries = dict(data)
    name = class_name(str(entries.pop("name", "arrays")))
    mirror = bool(entries.pop("mirror", False))
    hints: dict[str, Any] = {}
    if "classes" in entries:
        hints["classes"] = as_array(entries.pop("classes"), "'classes'").tolist()
    if "columns" in entries:
        hints["columns"] = entries.pop("columns")
    description = parse(Description, {"known": name, **hints}, "key of the data set")
    unknown_sets = entries.pop("unknown", {})
    if is_dataset(unknown_sets) or not isinstance(unknown_sets, Mapping):
        unknown_sets = {"unknown": unknown_sets}

    npz_files: NpzFiles = {}

    def path_for(key: str, samples: Any, npz_name: str, *, labelled: bool) -> str:
        """Store a data set now, or note arrays for the file `npz_name`. Return the path."""
        if is_dataset(samples):
            return str(_store_dataset(samples, key, root, description.columns, labelled=labelled))
        arrays = samples if isinstance(samples, Mapping) else {"x": samples}
        npz_files[npz_name] = {
            str(array_name): as_array(values, repr(array_name if labelled else key))
            for array_name, values in arrays.items()
        }
        return npz_name

    lines = [
        f"name = {_as_toml(name)}",
        f"mirror = {_as_toml(mirror)}",
        f"classes = {_as_toml(description.classes)}",
    ]
    for key, value in description.columns.model_dump(exclude_defaults=True).items():
        lines.append(f"columns.{key} = {_as_toml(value)}")
    for part, samples in _known_parts(entries).items():
        path = path_for(part, samples, f"{part}.npz", labelled=True)
        lines.append(f"{part} = {_as_toml(path)}")
    lines.append("[unknown]")
    for index, (set_name, samples) in enumerate(unknown_sets.items()):
        path = path_for(str(set_name), samples, f"unknown-{index}.npz", labelled=False)
        lines.append(f"{_as_toml(str(set_name))} = {_as_toml(path)}")
    return _write_files(root, name, lines, npz_files)


def _known_parts(entries: dict[str, Any]) -> dict[str, Any]:
    """Return the known samples under a description's keys. All arrays together are "known"."""
    if not any(map(is_dataset, entries.values())):
        return {"known": entries}
    parts = [SPLITS.get(str(key).lower(), key) for key in entries]
    if sorted(parts) not in (["known"], ["test", "train"], ["test", "train", "validation"]):
        raise UsageError(
            'Give data sets as "train", "test" and perhaps "validation", not as '
            f"{', '.join(entries)}."
        )
    return dict(zip(parts, entries.values(), strict=True))


def _store_dataset(
    dataset: Any, name: str, root: Path, roles: tables.Columns, *, labelled: bool
) -> Path:
    if hugging_face.is_object(dataset):
        collection = hugging_face.read(dataset, name, roles, labelled=labelled)
    else:
        collection = torch_datasets.read(dataset, name, root, labelled=labelled)
    return cached_collections.store_object(root, collection, f"{name}, as passed from Python")


def _write_files(root: Path, name: str, lines: list[str], npz_files: NpzFiles) -> Path:
    """Write the arrays and the description's `lines`, unless the cache has them already."""
    digests = {}
    for file_name, arrays in npz_files.items():
        digests[file_name] = {key: _digest(array) for key, array in arrays.items()}
    folder = cache.dataset_folder(root, digest_of([digests, lines]))
    description_file = folder / "arrays.toml"
    if not description_file.exists():
        for file_name, arrays in npz_files.items():
            with publishing(folder / file_name) as partial, partial.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
        EntryWriter(folder / "notes.json").finish({"label": f"{name}, as passed from Python"})
        publish(description_file, "\n".join(lines))
    cache.note_use(folder)
    return description_file


def _as_toml(value: object) -> str:
    """Return text, a flag or a list of texts as TOML writes it."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _digest(array: Array) -> str:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.shape} {array.dtype.str} {hashlib.sha256(content.data).hexdigest()}"
