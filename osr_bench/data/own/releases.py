"""Folders whose labels or splits stand in files beside the images: CUB's, and Hugging Face's."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from osr_bench.data.own import manifests, tables
from osr_bench.data.own.collection import SPLITS, Collection, Entry
from osr_bench.data.own.description import Hints
from osr_bench.errors import UsageError

_METADATA = ("metadata.csv", "metadata.jsonl")


def read(root: Path, hints: Hints) -> Collection | None:
    """None if the folder has neither layout."""
    if all((root / name).exists() for name in ("images", "images.txt", "train_test_split.txt")):
        return Collection.of(_of_cub(root), "images.txt and train_test_split.txt")
    places = [root] if has_metadata(root) else []
    places = places or sorted(p for p in root.iterdir() if p.name.lower() in SPLITS and p.is_dir())
    files = [next((p / n for n in _METADATA if (p / n).is_file()), None) for p in places]
    listed = [list(_of_metadata(file, hints)) if file else [] for file in files]
    if not any(listed):
        return None  # a table of captions, say: the folders then name the classes
    entries = []
    for place, own in zip(places, listed, strict=True):
        if not own:
            raise UsageError(f"{place} has no metadata file with labels, as the other splits do.")
        split = SPLITS.get(place.name.lower(), "") if place != root else ""
        entries += [entry._replace(split=split or entry.split) for entry in own]
    if len({bool(entry.split) for entry in entries}) > 1:
        raise UsageError(f"Only some images of {files[0]} lie in a train or test folder.")
    return Collection.of(entries, f"labels from {next(filter(None, files)).name}")


def has_metadata(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _METADATA)


def _of_cub(root: Path) -> Iterator[Entry]:
    def pairs(name: str) -> Iterator[tuple[int, str, str]]:
        for line, text in tables.lines(root / name):
            if len(cells := text.split(maxsplit=1)) != 2:
                raise UsageError(f"{root / name}, line {line}: give an image's id and one value.")
            yield line, cells[0], cells[1]

    splits = {image: value for _, image, value in pairs("train_test_split.txt")}
    for line, image, text in pairs("images.txt"):
        place, file = f"{root / 'images.txt'}, line {line}", manifests.locate(text, root / "images")
        if file is None or Path(file).parent == root / "images":
            raise UsageError(f"{place}: there is no image {text!r} in a class folder.")
        if splits.get(image) not in ("0", "1"):
            raise UsageError(f"{place}: train_test_split.txt gives image {image} neither 0 nor 1.")
        yield Entry(file, Path(file).parent.name, "train" if splits[image] == "1" else "test")


def _of_metadata(path: Path, hints: Hints) -> Iterator[Entry]:
    """Nothing if it has no labels. A path's first folder may name its split."""
    if path.suffix == ".csv":
        listing = manifests.find(path, hints.model_copy(update={"images": None}))
        entries = listing.entries(True) if listing and listing.has_labels else iter(())
    else:
        entries = _of_json_lines(path, hints)
    for entry in entries:
        first = PurePosixPath(entry.file[len(str(path.parent)) + 1 :].replace("\\", "/")).parts[0]
        yield entry._replace(split=entry.split or SPLITS.get(first.lower(), ""))


def _of_json_lines(path: Path, hints: Hints) -> Iterator[Entry]:
    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for line, text in tables.lines(path):
            try:
                row = {tables.column_name(name): value for name, value in json.loads(text).items()}
            except (ValueError, AttributeError, RecursionError):
                raise UsageError(f"{path}, line {line}: it is not a JSON object.") from None
            yield f"{path}, line {line}", row

    if key := next((k for _, row in rows() for k in hints.columns.labels if k in row), None):
        for place, row in rows():
            if not isinstance(row.get(key), str | int | float) or row[key] == "":
                raise UsageError(f"{place}: {key} must be one name or number.")
            if (file := manifests.locate(str(row.get("file_name", "")), path.parent)) is None:
                raise UsageError(f"{place}: there is no image {row.get('file_name')!r}.")
            yield Entry(file, str(row[key]))
