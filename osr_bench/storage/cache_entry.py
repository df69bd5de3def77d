"""An entry of the cache that holds arrays and notes, and may rest on other entries."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import digest_of, locked
from osr_bench.dataset import Array
from osr_bench.storage import cache
from osr_bench.storage.entry import ArrayFolder, Damaged, Manifest

VERSION = 6  # raise it when the same files would give other arrays or notes

Fill = Callable[[ArrayFolder], dict[str, Any]]  # adds the arrays, and returns the notes


class CacheEntry:
    """Its notes have a "label", and under "needs" the keys of the entries that it rests on."""

    def __init__(self, root: Path, arrays: ArrayFolder, manifest: Manifest) -> None:
        self.key, self.notes = arrays.folder.name, manifest.notes
        self.rows = {name: arrays.rows(part.x) for name, part in manifest.parts.items()}
        self.paths = {name: arrays.folder / part.x.name for name, part in manifest.parts.items()}
        self.needs: dict[str, CacheEntry] = {}
        for key in self.notes.get("needs", ()):
            if (other := CacheEntry.find(root, key)) is None:
                raise Damaged(f"The cache lost its entry {key}. Run again.")
            self.needs[key] = other
        cache.note_use(arrays.folder)

    @classmethod
    def find(cls, root: Path, key: str) -> CacheEntry | None:
        """None unless all of it is there, undamaged."""
        arrays = folder_of(root, key)
        try:
            manifest = arrays.manifest()
            return cls(root, arrays, manifest) if manifest and manifest.checksum else None
        except Damaged:
            return None

    @classmethod
    def get(cls, root: Path, about: object, fill: Fill) -> CacheEntry:
        """`about` is plain data that determines the content."""
        arrays = folder_of(root, key := digest_of([VERSION, about]))
        with locked(arrays.folder):
            return cls.find(root, key) or cls(root, arrays, arrays.finish("", **fill(arrays)))

    def __getitem__(self, name: str) -> Array:
        return self.rows[name].whole()

    def texts(self, name: str) -> list[str]:
        """Return what `packed_texts` stored under a name."""
        texts: list[str] = json.loads(self[name].tobytes())
        return texts


def folder_of(root: Path, key: str) -> ArrayFolder:
    return ArrayFolder(cache.dataset_folder(root, key), "Run again to rebuild it.")


def packed_texts(texts: Iterable[str]) -> Array:
    """Return any texts as one array of bytes, in which a long text does not widen the others."""
    return np.frombuffer(json.dumps(list(texts)).encode(), np.uint8)


def as_bytes(texts: Iterable[str]) -> Array:
    """Return paths as an array that can be indexed, and is far smaller than a list of strings."""
    return np.array([text.encode(errors="surrogatepass") for text in texts], "S")


def as_text(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")
