"""Write a checked entry.

Files are named after their content, and the manifest is published last. So an entry is either
complete or absent, even if the process is killed while it replaces an earlier one.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from os import fsync
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from osr_bench.core.files import file_digest, publish, temporary_beside, writing
from osr_bench.dataset import Array, Samples
from osr_bench.storage.manifest import Manifest, StoredFile, StoredPart


class EntryWriter:
    """Collects the files of the entry whose manifest will be `path`.

    Args:
        path: The manifest's file.
        durable: Whether to wait for the disk. An entry that is quickly made again need not.
    """

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path, self.durable = path, durable
        self._parts: dict[str, StoredPart] = {}

    def add_bytes(self, name: str, content: bytes, suffix: str) -> None:
        with self._new_file(name, suffix) as file:
            file.write(content)

    def add_texts(self, name: str, texts: Iterable[str]) -> None:
        self.add_bytes(name, json.dumps(list(texts)).encode(), ".texts")

    def add(self, name: str, batches: Iterable[Array]) -> None:
        """Add one array, of which no more than a batch is ever in memory."""
        with self._new_file(name, ".npy") as file:
            first, count = None, 0
            for batch in map(np.ascontiguousarray, batches):
                if first is None:
                    _write_header(file, first := batch[:0].copy(), 0)
                file.write(batch.reshape(-1).view(np.uint8).data)
                count += len(batch)
            assert first is not None
            file.seek(0)
            _write_header(file, first, count)  # NumPy pads a header to leave room for any count
        self._parts[name].count = count

    def add_samples(self, name: str, samples: Samples) -> None:
        """Add a part of a data set, with its labels if it has any."""
        labels = None
        if samples.y is not None:
            self.add(name, [samples.y.astype("<i8")])
            labels = self._parts[name].x
        self.add(name, [samples.x])
        self._parts[name].digest, self._parts[name].y = samples.digest(), labels

    @contextmanager
    def adding_rows(self, count: int) -> Iterator["RowWriter"]:
        """Add arrays of `count` rows each, whose rows arrive in any order."""
        with ExitStack() as open_files:
            rows = RowWriter(self, count, open_files)
            yield rows
        self._parts |= {name: self._parts.pop(name) for name in rows.files}  # in their own order
        for name in rows.files:
            self._parts[name].count = count

    def finish(self, notes: Mapping[str, Any], preprocessing: str = "") -> Manifest:
        manifest = Manifest(preprocessing=preprocessing, parts=self._parts, notes=dict(notes))
        publish(self.path, text := manifest.to_json(), durable=self.durable)
        return Manifest.model_validate_json(text)

    def replace(self, notes: Mapping[str, Any]) -> None:
        """Finish the entry, and then delete the files of the entry that it replaces."""
        in_use = {self.path.name, *(file.name for file in self.finish(notes).files())}
        for file in self.path.parent.glob(f"{self.path.stem}.*"):
            if file.name not in in_use:
                with suppress(OSError):
                    file.unlink()

    @contextmanager
    def _new_file(self, name: str, suffix: str) -> Iterator[BinaryIO]:
        with temporary_beside(self.path) as partial, writing(self.path.parent):
            with partial.open("wb") as file:
                yield file
                if self.durable:
                    file.flush()
                    fsync(file.fileno())
            sha256, size = file_digest(partial), partial.stat().st_size
            final = partial.replace(self.path.with_suffix(f".{sha256[:16]}{suffix}"))
        stored = StoredFile(name=final.name, size=size, sha256=sha256)
        self._parts[name] = StoredPart(digest=sha256[:24], count=0, x=stored)


class RowWriter:
    """Fills arrays by writing and not by mapping, so that a full disk is an ordinary error."""

    def __init__(self, entry: EntryWriter, count: int, open_files: ExitStack) -> None:
        self._entry, self._count, self._open_files = entry, count, open_files
        self.files: dict[str, tuple[BinaryIO, int]] = {}  # with the offset of the first row

    def put(self, rows: Array, arrays: Mapping[str, Array]) -> None:
        """Write each array's values to the given rows."""
        breaks = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
        for name, values in arrays.items():
            if name not in self.files:
                file = self._open_files.enter_context(self._entry._new_file(name, ".npy"))
                _write_header(file, values, self._count)
                self.files[name] = file, file.tell()
            file, start = self.files[name]
            for first, end in pairwise(breaks):
                file.seek(start + int(rows[first]) * values[:1].nbytes)
                file.write(values[first:end].tobytes())


def _write_header(file: BinaryIO, like: Array, count: int) -> None:
    header = np.lib.format.header_data_from_array_1_0(like)
    header |= {"shape": (count, *like.shape[1:]), "fortran_order": False}
    np.lib.format.write_array_header_1_0(file, header)
