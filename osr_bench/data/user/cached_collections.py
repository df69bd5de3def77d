"""Collections in the cache, so that a table, an archive or an object is read only once."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import digest_of, locked, writing
from osr_bench.data.image_files import ImageFiles, as_bytes
from osr_bench.data.user.collection import Collection
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import DATA_VERSION, CacheEntry
from osr_bench.storage.writer import EntryWriter


def of_source(
    root: Path, about: object, label: str, read: Callable[[], AbstractContextManager[Collection]]
) -> Collection:
    def fill(writer: EntryWriter) -> dict[str, Any]:
        with read() as found:
            return _stored(writer, found, label)

    return collection(CacheEntry.of_data(root, ["collection", about], fill))


def of_object(root: Path, found: Collection, label: str) -> Path:
    """Store a collection, and return a path that `at` opens.

    The entry's key comes from its content, so the entry is written elsewhere and then moved.
    """
    draft = cache.data_manifest(root, uuid.uuid4().hex[:24])
    try:
        writer = EntryWriter(draft)
        manifest = writer.finish(_stored(writer, found, label))
        final = cache.data_manifest(root, digest_of([DATA_VERSION, manifest.checksum]))
        with locked(final.parent), writing(final.parent):
            if not CacheEntry.find(final):
                shutil.rmtree(final.parent, ignore_errors=True)
                draft.parent.rename(final.parent)
        return final
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


def is_object(path: Path) -> bool:
    return path.name == "manifest.json" and path.parent.parent.name == "datasets"


def at(path: Path) -> CacheEntry:
    entry = CacheEntry.find(path)
    if entry is None or entry.notes.get("version") != DATA_VERSION:
        raise UsageError(
            f"The cached data {path.parent} is damaged, or another release wrote it. Pass it from "
            "Python again."
        )
    return entry


def collection(entry: CacheEntry) -> Collection:
    notes = entry.notes
    found = Collection(
        entry.texts("names"),
        entry.texts("labels"),
        entry.texts("splits"),
        declared=notes["declared"],
        ids={column: entry.texts(f"ids/{column}") for column in notes["ids"]},
        group_column=notes["group_column"],
        unread=list(notes["unread"]),
        vectors=entry.rows("x") if "x" in entry else None,
        features=tuple(notes["features"]),
        head=entry.get("head"),
        layout=notes["layout"],
        doubts=list(notes["doubts"]),
        cache_key=entry.key,
    )
    if "pack" in entry:
        found.packed = ImageFiles(as_bytes(found.names), entry.file("pack"), entry["bounds"])
    return found


def _stored(writer: EntryWriter, found: Collection, label: str) -> dict[str, Any]:
    """The samples come first, as reading them may fill in the names and labels."""
    if found.vectors is not None:
        writer.add("x", found.vectors.batches())
    if found.contents is not None:
        ends = [0]
        writer.add("pack", _counted(found.contents, ends))
        writer.add("bounds", [np.column_stack([ends[:-1], ends[1:]]) - ends[-1]])
    for name in ("names", "labels", "splits"):
        writer.add_texts(name, getattr(found, name))
    for column, ids in found.ids.items():
        writer.add_texts(f"ids/{column}", ids)
    if found.head is not None:
        writer.add("head", [found.head])
    noted = "declared", "group_column", "unread", "features", "layout", "doubts"
    notes = {name: getattr(found, name) for name in noted}
    return {"label": label, "version": DATA_VERSION, "ids": list(found.ids), **notes}


def _counted(contents: Iterable[bytes], ends: list[int]) -> Iterator[Array]:
    for content in contents:
        ends.append(ends[-1] + len(content))
        yield np.frombuffer(content, np.uint8)
