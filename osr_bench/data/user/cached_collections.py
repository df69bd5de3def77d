"""Keep collections in the cache, so that a table, an archive or an object is read only once."""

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

_FIELDS_IN_NOTES = (
    *("declared", "group_column", "unread", "features"),
    *("categories", "has_gaps", "layout", "doubts"),
)


def find_or_read(
    root: Path, identity: object, label: str, read: Callable[[], AbstractContextManager[Collection]]
) -> Collection:
    """Return the cached collection that `identity` describes. If there is none, `read` makes it."""

    def fill(writer: EntryWriter) -> dict[str, Any]:
        with read() as collection:
            return _write(writer, collection, label)

    return load(CacheEntry.of_data(root, ["collection", identity], fill))


def store_object(root: Path, collection: Collection, label: str) -> Path:
    """Store the collection of a Python object, and return a path that `open_object` opens.

    The entry's key comes from its content, so the entry is written elsewhere and then moved.
    """
    draft = cache.data_manifest(root, uuid.uuid4().hex[:24])
    try:
        writer = EntryWriter(draft)
        manifest = writer.finish(_write(writer, collection, label))
        final = cache.data_manifest(root, digest_of([DATA_VERSION, manifest.checksum]))
        with locked(final.parent), writing(final.parent):
            if not CacheEntry.find(final):
                shutil.rmtree(final.parent, ignore_errors=True)
                draft.parent.rename(final.parent)
        return final
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


def is_object(path: Path) -> bool:
    """Return whether a path has the form of those that `store_object` returns."""
    return path.name == "manifest.json" and path.parent.parent.name == "datasets"


def open_object(path: Path) -> CacheEntry:
    """Open an entry that `store_object` wrote. Only the user can make a damaged entry again."""
    entry = CacheEntry.find(path)
    if entry is None or entry.notes.get("version") != DATA_VERSION:
        raise UsageError(
            f"The cached data {path.parent} is damaged, or another release wrote it. Pass it from "
            "Python again."
        )
    return entry


def load(entry: CacheEntry) -> Collection:
    """Return the collection that an entry holds."""
    notes = entry.notes
    collection = Collection(
        entry.texts("names"),
        entry.texts("labels"),
        entry.texts("splits"),
        declared=notes["declared"],
        ids={column: entry.texts(f"ids/{column}") for column in notes["ids"]},
        group_column=notes["group_column"],
        unread=list(notes["unread"]),
        vectors=entry.rows("x") if "x" in entry else None,
        features=tuple(notes["features"]),
        categories=tuple(notes["categories"]),
        words=entry.texts("words"),
        has_gaps=notes["has_gaps"],
        head=entry.get("head"),
        layout=notes["layout"],
        doubts=list(notes["doubts"]),
        cache_key=entry.key,
    )
    if "pack" in entry:
        names = as_bytes(collection.names)
        collection.packed = ImageFiles(names, entry.file("pack"), entry["bounds"])
    return collection


def _write(writer: EntryWriter, collection: Collection, label: str) -> dict[str, Any]:
    """Add a collection's files to an entry, and return the entry's notes.

    The samples are written first, because reading them may fill in the names and labels.
    """
    if collection.vectors is not None:
        writer.add_rows("x", collection.vectors)
    if collection.contents is not None:
        _write_pack(writer, collection.contents)
    writer.add_texts("names", collection.names)
    writer.add_texts("labels", collection.labels)
    writer.add_texts("splits", collection.splits)
    writer.add_texts("words", collection.words)
    for column, ids in collection.ids.items():
        writer.add_texts(f"ids/{column}", ids)
    if collection.head is not None:
        writer.add("head", [collection.head])
    notes = {name: getattr(collection, name) for name in _FIELDS_IN_NOTES}
    return {"label": label, "version": DATA_VERSION, "ids": list(collection.ids), **notes}


def _write_pack(writer: EntryWriter, contents: Iterable[bytes]) -> None:
    """Pack the bytes of many images into one file. Their bounds count from the file's end."""
    ends = [0]

    def arrays() -> Iterator[Array]:
        for content in contents:
            ends.append(ends[-1] + len(content))
            yield np.frombuffer(content, np.uint8)

    writer.add("pack", arrays())
    writer.add("bounds", [np.column_stack([ends[:-1], ends[1:]]) - ends[-1]])
