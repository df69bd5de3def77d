"""Folders whose labels or splits stand in files beside the images: CUB's, and Hugging Face's."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from osr_bench.data.user.collection import SPLITS, Collection
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import manifests, side_columns, splits, tables
from osr_bench.errors import UsageError

_METADATA = ("metadata.csv", "metadata.jsonl")


def read(root: Path, hints: Hints) -> Collection | None:
    """None if the folder has neither layout."""
    if all((root / name).exists() for name in ("images", "images.txt", "train_test_split.txt")):
        return _of_cub(root)
    places = [root] if has_metadata(root) else []
    places = places or sorted(p for p in root.iterdir() if p.name.lower() in SPLITS and p.is_dir())
    files = [next((p / n for n in _METADATA if (p / n).is_file()), None) for p in places]
    listed = [_of_metadata(file, hints) if file else Collection() for file in files]
    if not any(own.names for own in listed):
        return None  # a table of captions, say: the folders then name the classes
    found = Collection(layout=f"{next(filter(None, files)).name} with {listed[0].layout}")
    for place, own in zip(places, listed, strict=True):
        if not own.names:
            raise UsageError(f"{place} has no metadata file with labels, as the other splits do.")
        if place != root:
            own.splits = splits.within(SPLITS[place.name.lower()], own.splits)
        found.extend(own)
    if len(set(map(bool, found.splits))) > 1:
        raise UsageError(f"Only some images of {files[0]} lie in a train or test folder.")
    return found


def has_metadata(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _METADATA)


def _of_cub(root: Path) -> Collection:
    def pairs(name: str) -> Iterator[tuple[int, str, str]]:
        for line, text in tables.lines(root / name):
            if len(cells := text.split(maxsplit=1)) != 2:
                raise UsageError(f"{root / name}, line {line}: give an image's id and one value.")
            yield line, cells[0], cells[1]

    found = Collection(layout="images.txt and train_test_split.txt", declared=True)
    flags = {image: value for _, image, value in pairs("train_test_split.txt")}
    for line, image, text in pairs("images.txt"):
        place, file = f"{root / 'images.txt'}, line {line}", manifests.locate(text, root / "images")
        if file is None or Path(file).parent == root / "images":
            raise UsageError(f"{place}: there is no image {text!r} in a class folder.")
        if flags.get(image) not in ("0", "1"):
            raise UsageError(f"{place}: train_test_split.txt gives image {image} neither 0 nor 1.")
        found.add(file, Path(file).parent.name, "train" if flags[image] == "1" else "test")
    return found


def _of_metadata(path: Path, hints: Hints) -> Collection:
    """Read no samples if the file has no labels. A path's first folder may name its split."""
    if path.suffix == ".csv":
        listing = manifests.find(path, hints.model_copy(update={"images": None}))
        found = listing.read(labelled=True) if listing and listing.has_labels else Collection()
    else:
        found = _of_json_lines(path, hints)
    for row, file in enumerate(found.names):
        first = PurePosixPath(file[len(str(path.parent)) + 1 :].replace("\\", "/")).parts[0]
        found.splits[row] = found.splits[row] or SPLITS.get(first.lower(), "")
    return found


def _of_json_lines(path: Path, hints: Hints) -> Collection:
    rows: dict[str, dict[str, Any]] = {}
    for line, text in tables.lines(path):
        place = f"{path}, line {line}"
        try:
            rows[place] = {tables.column_name(k): value for k, value in json.loads(text).items()}
        except (ValueError, AttributeError, RecursionError):
            raise UsageError(f"{place}: it is not a JSON object.") from None
    key = next((k for row in rows.values() for k in hints.columns.labels if k in row), None)
    if key is None:
        return Collection()
    found = Collection(layout=f"images from the column file_name, labels from {key}")
    for place, row in rows.items():
        if not isinstance(row.get(key), str | int | float) or row[key] == "":
            raise UsageError(f"{place}: {key} must be one name or number.")
        name = str(row.get("file_name", ""))
        if (file := manifests.locate(name, path.parent)) is None:
            raise UsageError(f"{place}: there is no image {name[:300]!r}.")
        found.add(file, str(row[key]))
    names = dict.fromkeys(name for row in rows.values() for name in row)
    others = {
        name: [str(row.get(name, "")) for row in rows.values()]
        for name in names
        if name not in (key, "file_name")
    }
    side_columns.account(found, others, hints.columns, str(path), list(rows).__getitem__)
    return found
