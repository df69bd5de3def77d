"""Find and make the entries of the cache. A damaged entry counts as absent, and is made again."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from osr_bench.core import progress
from osr_bench.core.files import digest_of, locked
from osr_bench.storage import cache
from osr_bench.storage.entry import Damaged, Entry, remove
from osr_bench.storage.writer import EntryWriter

# Raise this number when the same files of a user would give other arrays or notes.
DATA_VERSION = 11
_REMEDY = "It is made again."

# Such a function adds an entry's files to the writer, and returns the entry's notes.
Fill = Callable[[EntryWriter], dict[str, Any]]


class CacheEntry(Entry):
    """An entry of the cache. Its note "label" is the name that `cache list` shows.

    Attributes:
        needs: The data entries that this entry depends on, by the keys in its note "needs".
    """

    needs: dict[str, CacheEntry]

    @property
    def key(self) -> str:
        return self.path.parent.name

    @classmethod
    def find(cls, path: Path) -> CacheEntry | None:
        """Return the entry whose manifest is `path`, or None unless it is whole and undamaged.

        A damaged entry is deleted, with a warning.
        """
        manifest_before = _content(path)
        try:
            if (entry := cls.open(path, _REMEDY)) is None:
                return None
            entry.check()
        except Damaged as damage:
            if _content(path) != manifest_before:
                return cls.find(path)  # another process has just replaced or removed the entry
            progress.warn(f"The cached file {damage}")
            remove(path)
            return None
        entry.needs = {}
        for key in entry.notes.get("needs", ()):
            if (needed := cls.find(cache.data_manifest(path.parents[2], key))) is None:
                return None
            entry.needs[key] = needed
        cache.note_use(path.parent)
        return entry

    @classmethod
    def of_data(cls, root: Path, identity: object, fill: Fill) -> CacheEntry:
        """Find or make an entry about a data set. `identity` determines its content."""
        path = cache.data_manifest(root, digest_of([DATA_VERSION, identity]))
        with locked(path):
            if entry := cls.find(path):
                return entry
            writer = EntryWriter(path)
            writer.finish(fill(writer))
            if entry := cls.find(path):
                return entry
        raise Damaged(f"The cache lost {path.parent} while it was being written. Run again.")

    @classmethod
    def notes_on_network(
        cls, root: Path, identity: object, examine: Callable[[], dict[str, Any]]
    ) -> dict[str, Any]:
        """Return what `examine` finds out about a network, cached under its `identity`."""
        path = cache.network_folder(root, digest_of(identity)) / "notes.json"
        if entry := cls.find(path):
            return entry.notes
        return EntryWriter(path).finish(examine()).notes


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
