"""Read folders whose labels or splits stand in files beside the images.

The layouts are those of CUB, of Hugging Face and of Roboflow.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from osr_bench.data.user.collection import SPLITS, Collection
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import (
    frame_files,
    manifests,
    side_columns,
    splits,
    tables,
    text_files,
)
from osr_bench.errors import UsageError

_METADATA = ("metadata.csv", "metadata.jsonl", "_classes.csv")


def read(root: Path, hints: Hints) -> Collection | None:
    """Read a folder in one of those layouts, or return None if it has another."""
    if all((root / name).exists() for name in ("images", "images.txt", "train_test_split.txt")):
        return _read_cub(root)
    folders = [root] if has_metadata(root) else _split_folders(root)
    files = [_metadata_file(folder) for folder in folders]
    listed = [_read_metadata(file, hints) if file else Collection() for file in files]
    if not any(samples.names for samples in listed):
        return None  # The metadata may be captions, and then the folders name the classes.
    first_file = next(file for file in files if file)
    collection = Collection(layout=f"{first_file.name} with {listed[0].layout}")
    for folder, samples in zip(folders, listed, strict=True):
        if not samples.names:
            raise UsageError(f"{folder} has no metadata file with labels, as the other splits do.")
        if folder != root:
            samples.splits = splits.within(SPLITS[folder.name.lower()], samples.splits)
        collection.extend(samples)
    if any(collection.splits) and not all(collection.splits):
        raise UsageError(f"Only some images of {files[0]} lie in a train or test folder.")
    return collection


def has_metadata(folder: Path) -> bool:
    return _metadata_file(folder) is not None


def _metadata_file(folder: Path) -> Path | None:
    return next((folder / name for name in _METADATA if (folder / name).is_file()), None)


def _split_folders(root: Path) -> list[Path]:
    return sorted(path for path in root.iterdir() if path.name.lower() in SPLITS and path.is_dir())


def _read_cub(root: Path) -> Collection:
    """Read CUB's layout: class folders in `images`, a list of the images, and their split."""
    collection = Collection(layout="images.txt and train_test_split.txt", declared=True)
    flags = {image: flag for _, image, flag in _ids_and_values(root / "train_test_split.txt")}
    for line, image, listed_path in _ids_and_values(root / "images.txt"):
        place = f"{root / 'images.txt'}, line {line}"
        file = manifests.locate(listed_path, root / "images")
        if file is None or Path(file).parent == root / "images":
            raise UsageError(f"{place}: there is no image {listed_path!r} in a class folder.")
        if flags.get(image) not in ("0", "1"):
            raise UsageError(f"{place}: train_test_split.txt gives image {image} neither 0 nor 1.")
        collection.add(file, Path(file).parent.name, "train" if flags[image] == "1" else "test")
    return collection


def _ids_and_values(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the number, the image's id and the value of each line in one of CUB's files."""
    for line, text in text_files.lines(path):
        cells = text.split(maxsplit=1)
        if len(cells) != 2:
            raise UsageError(f"{path}, line {line}: give an image's id and one value.")
        yield line, cells[0], cells[1]


def _read_metadata(path: Path, hints: Hints) -> Collection:
    """Read the samples of a metadata file. A file without labels gives no samples.

    If the file gives an image no split, the first folder in the image's path may name one.
    """
    if path.suffix == ".csv":
        listing = manifests.find(path, hints.model_copy(update={"images": None}))
        if not (listing and listing.has_labels):
            return Collection()
        collection = listing.read(labelled=True)
    else:
        collection = _read_json_lines(path, hints)
    for row, file in enumerate(collection.names):
        if not collection.splits[row]:
            relative = PurePosixPath(file[len(str(path.parent)) + 1 :].replace("\\", "/"))
            collection.splits[row] = SPLITS.get(relative.parts[0].lower(), "")
    return collection


def _read_json_lines(path: Path, hints: Hints) -> Collection:
    rows_by_place = dict(frame_files.json_rows(path))
    rows = list(rows_by_place.values())
    label_key = _label_key(rows, hints.columns)
    if label_key is None:
        return Collection()
    collection = Collection(layout=f"images from the column file_name, labels from {label_key}")
    for place, row in rows_by_place.items():
        label = row.get(label_key)
        if not isinstance(label, str | int | float) or label == "":
            raise UsageError(f"{place}: {label_key} must be one name or number.")
        listed_path = str(row.get("file_name", ""))
        file = manifests.locate(listed_path, path.parent)
        if file is None:
            raise UsageError(f"{place}: there is no image {listed_path[:300]!r}.")
        collection.add(file, str(label))
    others = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        if key not in (label_key, "file_name"):
            others[key] = [str(row.get(key, "")) for row in rows]
    places = list(rows_by_place)
    side_columns.assign_roles(collection, others, hints.columns, str(path), places.__getitem__)
    return collection


def _label_key(rows: Iterable[dict[str, Any]], roles: tables.Columns) -> str | None:
    """Return the key of the label in the first row that has a label."""
    for row in rows:
        for key in roles.labels:
            if key in row:
                return key
    return None
