"""Read a checked entry: a manifest, and the files beside it that the manifest vouches for.

Everything in the cache and in the data folder is such an entry. Arrays are NumPy's .npy files, and
networks and fitted methods are safetensors files. A folder may hold several entries.
"""

import hashlib
import json
import mmap
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ValidationError

from osr_bench.core.files import file_digest, signature
from osr_bench.dataset import Array, Lazy, Part
from osr_bench.errors import OsrBenchError
from osr_bench.samples.rows import Rows
from osr_bench.storage.manifest import FORMAT, Manifest, StoredFile, StoredPart

LARGE_BYTES = 64 * 10**6  # a larger file is hashed once, and then trusted until it changes


class Damaged(OsrBenchError):
    """A stored file is missing, cut short or altered."""


class Entry:
    """An entry that was opened. Each file is checked against its digest before its first use."""

    def __init__(self, path: Path, manifest: Manifest, remedy: str = "") -> None:
        self.path = path
        self.manifest = manifest
        self.notes = manifest.notes
        self._remedy = remedy
        self._checked: set[str] = set()

    @classmethod
    def open(cls, path: Path, remedy: str = "") -> Self | None:
        """Open the entry whose manifest is `path`, or return None if there is none.

        Raises:
            Damaged: The manifest is altered, or a file is missing or has another size. The message
                ends in `remedy`.
        """
        try:
            manifest = Manifest.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            raise Damaged(f"{path} is damaged. {remedy}") from None
        if manifest.format > FORMAT:
            raise OsrBenchError(f"{path} has data format {manifest.format}. Upgrade osr-bench.")
        entry = cls(path, manifest, remedy)
        for file in manifest.files():
            entry._check_size(file)
        return entry

    def check(self, *, thorough: bool = False) -> None:
        """Check every file now. If `thorough`, no earlier check of a large file counts."""
        for file in self.manifest.files():
            self._verified(file, thorough=thorough)

    def __contains__(self, name: str) -> bool:
        return name in self.manifest.parts

    def __getitem__(self, name: str) -> Array:
        """Return an array, mapped into memory."""
        return np.asarray(np.load(self.file(name), mmap_mode="r"))

    def get(self, name: str) -> Array | None:
        return self[name] if name in self.manifest.parts else None

    def arrays(self) -> dict[str, Array]:
        return {name: self[name] for name in self.manifest.parts}

    def file(self, name: str) -> Path:
        """Return the path of an item's file, after checking the file's content."""
        return self._verified(self.manifest.parts[name].x)

    def sha256(self, name: str) -> str:
        return self.manifest.parts[name].x.sha256

    def texts(self, name: str) -> list[str]:
        texts: list[str] = json.loads(self.file(name).read_bytes())
        return texts

    def rows(self, name: str) -> Rows:
        """Return an array that is read a batch at a time."""
        return self._rows(self.manifest.parts[name].x)

    def parts(self) -> dict[str, Part]:
        """Return the parts of a data set. No file is read until its part is used."""

        def lazy(part: StoredPart) -> Lazy:
            labels = cache(lambda: self._rows(part.y).whole() if part.y else None)
            return Lazy(cache(lambda: self._rows(part.x)), labels)

        return {
            name: Part(part.digest, part.count, lazy(part), self.manifest.preprocessing)
            for name, part in self.manifest.parts.items()
        }

    def _rows(self, file: StoredFile) -> Rows:
        if file.name.endswith(".texts"):
            return Rows.of(np.array(json.loads(self._verified(file).read_bytes()), object))
        mapped = np.load(self._verified(file), mmap_mode="r")
        rows = Rows.of(np.asarray(mapped))
        if file.size < LARGE_BYTES or not hasattr(mmap, "MADV_DONTNEED"):
            return rows

        def read(positions: Array) -> Array:
            batch = rows.read(positions)
            mapped.base.madvise(mmap.MADV_DONTNEED)  # so that the array never fills the memory
            return batch

        return replace(rows, read=read)

    def _check_size(self, file: StoredFile) -> Path:
        """Return the file's path if the file has its listed size, or else raise `Damaged`."""
        path = self.path.parent / file.name
        with suppress(FileNotFoundError):  # another process may delete the file at any moment
            if path.is_file() and path.stat().st_size == file.size:
                return path
        raise Damaged(f"{path} is damaged. {self._remedy}")

    def _verified(self, file: StoredFile, *, thorough: bool = False) -> Path:
        """Return the file's path if the file has its listed digest, or else raise `Damaged`."""
        path = self._check_size(file)
        if thorough or file.name not in self._checked:
            try:
                is_sound = _has_digest(path, file, trusting=not thorough)
            except FileNotFoundError:  # another process has just deleted the file
                is_sound = False
            if not is_sound:
                raise Damaged(f"{path} is damaged. {self._remedy}")
            self._checked.add(file.name)
        return path


def remove(path: Path) -> None:
    """Delete the entry whose manifest is `path`, with any files that a stopped writer has left."""
    for file in (path, *path.parent.glob(f"{path.stem}.*"), *path.parent.glob(f".{path.stem}.*")):
        if file.suffix != ".lock":
            with suppress(OSError):
                file.unlink()


def _has_digest(path: Path, file: StoredFile, *, trusting: bool) -> bool:
    """Return whether a file's content has the listed digest.

    A large file that passes gets a note beside it, with a proof that any write to the file voids.
    If `trusting`, a valid note spares the hashing.
    """
    if file.size < LARGE_BYTES:
        return file_digest(path) == file.sha256
    note = path.with_name(f".{path.name}.checked")
    proof = hashlib.sha256(file.sha256.encode() + signature(path)).digest()
    with suppress(OSError):
        if trusting and note.read_bytes() == proof:
            return True
    if is_sound := file_digest(path) == file.sha256:
        with suppress(OSError):  # the data folder may be read-only
            note.write_bytes(proof)
    return is_sound
