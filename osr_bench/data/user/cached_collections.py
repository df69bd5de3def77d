"""Collections in the cache, so that a table, an archive or an object is read only once."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import digest_of, locked, writing
from osr_bench.data.image_files import ImageFiles
from osr_bench.data.user.collection import Collection
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.storage.cache_entry import VERSION, CacheEntry, as_bytes, folder_of, packed_texts
from osr_bench.storage.entry import ArrayFolder


def of_source(
    root: Path, about: object, label: str, read: Callable[[], AbstractContextManager[Collection]]
) -> Collection:
    def fill(arrays: ArrayFolder) -> dict[str, Any]:
        with read() as found:
            return _stored(arrays, found, label)

    return collection(CacheEntry.get(root, ["collection", about], fill))


def of_object(root: Path, found: Collection, label: str) -> Path:
    """Returns a path that `at` opens. Its key is its content, which is known only afterwards."""
    arrays = folder_of(root, uuid.uuid4().hex[:24])
    try:
        manifest = arrays.finish("", **_stored(arrays, found, label))
        final = folder_of(root, key := digest_of([VERSION, manifest.checksum]))
        with locked(final.folder), writing(final.folder):
            if not CacheEntry.find(root, key):
                shutil.rmtree(final.folder, ignore_errors=True)
                arrays.folder.rename(final.folder)
        return final.path
    finally:
        shutil.rmtree(arrays.folder, ignore_errors=True)


def is_object(path: Path) -> bool:
    return path.name == "manifest.json" and path.parent.parent.name == "datasets"


def at(path: Path) -> CacheEntry:
    shelf = CacheEntry.find(path.parents[2], path.parent.name)
    if shelf is None or shelf.notes.get("version") != VERSION:
        raise UsageError(
            f"The cached data {path.parent} is damaged, or another release wrote it. Pass it from "
            "Python again."
        )
    return shelf


def collection(shelf: CacheEntry) -> Collection:
    notes = shelf.notes
    found = Collection(
        shelf.texts("names"),
        shelf.texts("labels"),
        shelf.texts("splits"),
        declared=notes["declared"],
        ids={column: shelf.texts(f"ids/{column}") for column in notes["ids"]},
        group_column=notes["group_column"],
        unread=list(notes["unread"]),
        vectors=shelf.rows.get("x"),
        features=tuple(notes["features"]),
        head=shelf["head"] if "head" in shelf.rows else None,
        layout=notes["layout"],
        doubts=list(notes["doubts"]),
        shelf=shelf.key,
    )
    if "pack" in shelf.rows:
        found.packed = ImageFiles(as_bytes(found.names), shelf.paths["pack"], shelf["bounds"])
    return found


def _stored(arrays: ArrayFolder, found: Collection, label: str) -> dict[str, Any]:
    """The samples come first, as reading them may fill in the names and labels."""
    if found.vectors is not None:
        arrays.add("x", found.vectors.batches())
    if found.contents is not None:
        ends = [0]
        arrays.add("pack", _counted(found.contents, ends))
        arrays.add("bounds", [np.column_stack([ends[:-1], ends[1:]]) - ends[-1]])
    for name in ("names", "labels", "splits"):
        arrays.add(name, [packed_texts(getattr(found, name))])
    for column, ids in found.ids.items():
        arrays.add(f"ids/{column}", [packed_texts(ids)])
    if found.head is not None:
        arrays.add("head", [found.head])
    noted = "declared", "group_column", "unread", "features", "layout", "doubts"
    notes = {name: getattr(found, name) for name in noted}
    return {"label": label, "version": VERSION, "ids": list(found.ids), **notes}


def _counted(contents: Iterable[bytes], ends: list[int]) -> Iterator[Array]:
    for content in contents:
        ends.append(ends[-1] + len(content))
        yield np.frombuffer(content, np.uint8)
