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
from pydantic import ValidationError

from osr_bench.core.files import file_digest, publish, temporary_beside, writing
from osr_bench.dataset import Array, Samples
from osr_bench.samples.rows import Rows
from osr_bench.storage.manifest import Manifest, StoredFile, StoredPart


class EntryWriter:
    """The writer of one entry. Add the entry's files, and then call `finish` or `replace`.

    Args:
        path: The path that the manifest will have.
        durable: Whether to wait until the files are on the disk. An entry that is quickly made
            again does not need that.
    """

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path = path
        self.durable = durable
        self._parts: dict[str, StoredPart] = {}

    def add_bytes(self, name: str, content: bytes, suffix: str) -> None:
        with self._new_file(name, suffix) as file:
            file.write(content)

    def add_texts(self, name: str, texts: Iterable[str]) -> None:
        self.add_bytes(name, json.dumps(list(texts)).encode(), ".texts")

    def add(self, name: str, batches: Iterable[Array]) -> None:
        """Add one array, of which no more than a batch is ever in memory."""
        with self._new_file(name, ".npy") as file:
            template = None  # an array without rows that has the type and the shape of a batch
            count = 0
            for batch in map(np.ascontiguousarray, batches):
                if template is None:
                    template = batch[:0].copy()
                    _write_header(file, template, 0)
                file.write(batch.reshape(-1).view(np.uint8).data)
                count += len(batch)
            assert template is not None
            file.seek(0)
            _write_header(file, template, count)  # NumPy pads a header to leave room for any count
        self._parts[name].count = count

    def add_rows(self, name: str, rows: Rows) -> None:
        """Add samples of any kind, which `Entry.rows` reads."""
        if rows.dtype.hasobject:
            self.add_texts(name, rows.whole())
            self._parts[name].count = len(rows)
        else:
            self.add(name, rows.batches() if len(rows) else [rows.whole()])

    def add_samples(self, name: str, samples: Samples) -> None:
        """Add a part of a data set, with its labels if it has any."""
        labels = None
        if samples.y is not None:
            self.add(name, [samples.y.astype("<i8")])
            labels = self._parts[name].x
        self.add_rows(name, Rows.of(samples.x))
        self._parts[name].digest = samples.digest()
        self._parts[name].y = labels

    @contextmanager
    def adding_rows(self, count: int) -> Iterator["RowWriter"]:
        """Add arrays of `count` rows each, whose rows arrive in any order."""
        with ExitStack() as open_files:
            rows = RowWriter(self, count, open_files)
            yield rows
        # The files were closed last to first. List the arrays in the order in which they began.
        for name in rows.files:
            part = self._parts.pop(name)
            part.count = count
            self._parts[name] = part

    def finish(self, notes: Mapping[str, Any], preprocessing: str = "") -> Manifest:
        """Publish the manifest, which makes the entry visible, and return it as stored."""
        manifest = Manifest(preprocessing=preprocessing, parts=self._parts, notes=dict(notes))
        text = manifest.to_json()
        publish(self.path, text, durable=self.durable)
        return Manifest.model_validate_json(text)

    def replace(self, notes: Mapping[str, Any], preprocessing: str = "") -> None:
        """Finish the entry, and then delete the files of the entry that it replaces.

        Only the files of the earlier manifest are deleted, so another process that is writing the
        same entry loses nothing.
        """
        replaced: set[str] = set()
        with suppress(OSError, ValidationError):
            earlier = Manifest.model_validate_json(self.path.read_bytes())
            replaced = {file.name for file in earlier.files()}
        replaced -= {file.name for file in self.finish(notes, preprocessing).files()}
        for file in self.path.parent.iterdir():
            if file.name in replaced:
                with suppress(OSError):
                    file.unlink()

    @contextmanager
    def _new_file(self, name: str, suffix: str) -> Iterator[BinaryIO]:
        """Yield an open file, which is named after its content and listed once it is written."""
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
    """The writer of arrays whose rows arrive in any order.

    It writes to the files and does not map them, so that a full disk is an ordinary error.
    """

    def __init__(self, entry: EntryWriter, count: int, open_files: ExitStack) -> None:
        self._entry = entry
        self._count = count
        self._open_files = open_files
        self.files: dict[str, tuple[BinaryIO, int]] = {}  # each file and its first row's offset

    def put(self, rows: Array, arrays: Mapping[str, Array]) -> None:
        """Write each array's values to the given rows."""
        # Each stretch of consecutive rows, between two breaks, takes one write.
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
