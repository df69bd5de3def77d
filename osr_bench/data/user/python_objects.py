"""Store the arrays, texts and data sets that a user passes from Python as files, for workers."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from osr_bench.core.files import digest_of, publish, publishing
from osr_bench.core.schema import parse
from osr_bench.data.user import cached_collections
from osr_bench.data.user.collection import SPLITS, class_name
from osr_bench.data.user.description import Description
from osr_bench.data.user.readers import hugging_face, tables, torch_datasets
from osr_bench.data.user.readers.numpy_files import as_array, find_key
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.storage import cache
from osr_bench.storage.writer import EntryWriter

Content = dict[str, Array] | str  # It is the named arrays of an .npz file, or the text of a table.
_TEXT_NAMES = ("x", *tables.TEXT)


def is_dataset(value: Any) -> bool:
    """Return whether a value is a data frame, or a data set of Hugging Face or of torch."""
    if isinstance(value, pd.DataFrame):
        return True
    return not holds_texts(value) and (
        hugging_face.is_object(value) or torch_datasets.is_object(value)
    )


def holds_texts(value: Any) -> bool:
    """Return whether a value is a list, an array or a column that starts with a text."""
    is_column = isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1
    return is_column and isinstance(next(iter(value), None), str)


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

    files: dict[str, Content] = {}

    def path_for(key: str, samples: Any, stem: str, *, labelled: bool) -> str:
        """Store a data set now, or note the content of a file called `stem`. Return the path."""
        if isinstance(samples, pd.DataFrame):
            files[f"{stem}.csv"] = samples.to_csv(index=False)
            return f"{stem}.csv"
        if is_dataset(samples):
            return str(_store_dataset(samples, key, root, roles, labelled=labelled))
        arrays = samples if isinstance(samples, Mapping) else {"x": samples}
        if lines := _text_lines(arrays):
            files[f"{stem}.jsonl"] = "\n".join(lines)
            return f"{stem}.jsonl"
        files[f"{stem}.npz"] = {
            str(array_name): as_array(values, repr(array_name if labelled else key))
            for array_name, values in arrays.items()
        }
        return f"{stem}.npz"

    known = _known_parts(entries)
    roles = _with_implied_roles(description.columns, next(iter(known.values())))
    lines = [
        f"name = {_as_toml(name)}",
        f"mirror = {_as_toml(mirror)}",
        f"classes = {_as_toml(description.classes)}",
    ]
    for key, value in roles.model_dump(exclude_defaults=True).items():
        lines.append(f"columns.{key} = {_as_toml(value)}")
    for part, samples in known.items():
        lines.append(f"{part} = {_as_toml(path_for(part, samples, part, labelled=True))}")
    lines.append("[unknown]")
    for index, (set_name, samples) in enumerate(unknown_sets.items()):
        path = path_for(str(set_name), samples, f"unknown-{index}", labelled=False)
        lines.append(f"{_as_toml(str(set_name))} = {_as_toml(path)}")
    return _write_files(root, name, lines, files)


def _with_implied_roles(roles: tables.Columns, samples: Any) -> tables.Columns:
    """Add the roles that the known samples' objects have, and that their files would lose."""
    if isinstance(samples, pd.DataFrame):
        typed = (tables.column_name(str(n).strip()) for n in samples.select_dtypes("category"))
        return roles.model_copy(update={"categories": (*roles.categories, *typed)})
    if isinstance(samples, Mapping) and (found := _text_columns(samples)):
        group = next((name for name in ("groups", "group") if name in found[0]), None)
        return roles.model_copy(update={"text": "text", "group": roles.group or group})
    return roles


def _text_columns(arrays: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """Return the columns of each split of some lists of texts, or nothing for other samples."""
    by_name = {tables.column_name(str(key)): values for key, values in arrays.items()}
    pieces = []
    for split in ("", *SPLITS):
        key = find_key(by_name, _TEXT_NAMES, split)
        if key is None or not holds_texts(by_name[key]):
            continue
        columns = {"text": by_name[key]}
        for name, values in by_name.items():
            column = name.removeprefix(f"{split}_").removesuffix(f"_{split}") if split else name
            if name != key and (column != name or not split):
                if not hasattr(values, "__len__") or len(values) != len(by_name[key]):
                    raise UsageError(f"{name!r} must have one entry for each text of {key!r}.")
                columns[column] = values
        if split:
            columns["split"] = [split] * len(by_name[key])
        pieces.append(columns)
    return pieces


def _text_lines(arrays: Mapping[Any, Any]) -> list[str]:
    """Return texts and the lists beside them as JSON Lines, or nothing for other samples."""
    lines = []
    for columns in _text_columns(arrays):
        lists = [v.tolist() if hasattr(v, "tolist") else v for v in columns.values()]
        for row in zip(*lists, strict=True):
            lines.append(json.dumps(dict(zip(columns, row, strict=True)), default=str))
    return lines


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


def _write_files(root: Path, name: str, lines: list[str], files: Mapping[str, Content]) -> Path:
    """Write the files and the description's `lines`, unless the cache has them already."""
    digests = {file_name: _digest(content) for file_name, content in files.items()}
    folder = cache.dataset_folder(root, digest_of([digests, lines]))
    description_file = folder / "arrays.toml"
    if not description_file.exists():
        for file_name, content in files.items():
            with publishing(folder / file_name) as partial, partial.open("wb") as file:
                if isinstance(content, str):
                    file.write(content.encode(errors="replace"))
                else:
                    np.savez(file, **content)  # type: ignore[arg-type]
        EntryWriter(folder / "notes.json").finish({"label": f"{name}, as passed from Python"})
        publish(description_file, "\n".join(lines))
    cache.note_use(folder)
    return description_file


def _as_toml(value: object) -> str:
    """Return text, a flag or a list of texts as TOML writes it."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _digest(content: Content) -> object:
    if isinstance(content, str):
        return hashlib.sha256(content.encode(errors="replace")).hexdigest()
    return {key: _array_digest(array) for key, array in content.items()}


def _array_digest(array: Array) -> str:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.shape} {array.dtype.str} {hashlib.sha256(content.data).hexdigest()}"
