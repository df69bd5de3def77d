"""Arrays and data sets that a user passes from Python. They become files, for the workers."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench import cache
from osr_bench.data.own import hugging_face, kept, tables, torch_datasets
from osr_bench.data.own.collection import class_name
from osr_bench.data.own.numpy_files import plain
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.files import digest_of, publish, publishing


def is_dataset(thing: Any) -> bool:
    return hugging_face.is_object(thing) or torch_datasets.is_object(thing)


def stored(given: Mapping[str, Any], root: Path) -> Path:
    """Returns the path of the data's description.

    `given` names its arrays as an .npz file does, or has data sets as "known", or as "train" and
    "test". It may also have a "name", "mirror", and under "unknown" each unknown set's samples.
    """
    known, files = dict(given), dict[str, dict[str, Array]]()
    name, mirror = class_name(str(known.pop("name", "arrays"))), bool(known.pop("mirror", False))
    sets = known.pop("unknown", {})
    if is_dataset(sets) or not isinstance(sets, Mapping):
        sets = {"unknown": sets}

    def line(key: str, samples: Any, file: str, *, labelled: bool) -> str:
        if is_dataset(samples):
            file = str(_kept(samples, key, root, labelled=labelled))
        else:
            arrays = samples if isinstance(samples, Mapping) else {"x": samples}
            files[file] = {
                str(k): plain(v, repr(k if labelled else key)) for k, v in arrays.items()
            }
        return f"{key if labelled else _quoted(key)} = {_quoted(file)}"

    lines = [f"name = {_quoted(name)}", f"mirror = {str(mirror).lower()}"]
    if not any(map(is_dataset, known.values())):
        known = {"known": known}
    elif known.keys() not in ({"known"}, {"train", "test"}):
        raise UsageError(f'Give data sets as "train" and "test", not as {", ".join(known)}.')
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
        publish(folder / "about.json", json.dumps({"label": f"{name}, as passed from Python"}))
        publish(description, "\n".join(lines))
    cache.note_use(folder)
    return description


def _kept(dataset: Any, name: str, root: Path, *, labelled: bool) -> Path:
    if hugging_face.is_object(dataset):
        found = hugging_face.read(dataset, name, tables.Columns(), labelled=labelled)
    else:
        found = torch_datasets.read(dataset, name, root, labelled=labelled)
    return kept.of_object(root, found, f"{name}, as passed from Python")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _digest(array: Array) -> str:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.shape} {array.dtype.str} {hashlib.sha256(content.data).hexdigest()}"
