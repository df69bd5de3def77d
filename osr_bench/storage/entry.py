"""Decoded samples on disk: arrays that are memory-mapped, and a manifest that vouches for them."""

import mmap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from osr_bench.core.files import LARGE_BYTES, file_digest, publish, publishing, vouched
from osr_bench.core.schema import Checksummed
from osr_bench.dataset import Array, Lazy, Part, Samples
from osr_bench.errors import OsrBenchError
from osr_bench.samples.rows import Rows

FORMAT = 1


class Damaged(OsrBenchError):
    """A stored file is missing, cut short or altered."""


class _File(BaseModel):
    name: str
    size: int
    sha256: str


class _Part(BaseModel):
    digest: str
    count: int
    x: _File
    y: _File | None


class Manifest(Checksummed):
    format: int = FORMAT
    preprocessing: str
    parts: dict[str, _Part]
    notes: dict[str, Any]

    def files(self) -> list[_File]:
        return [file for part in self.parts.values() for file in (part.x, part.y) if file]


class ArrayFolder:
    """One folder. The manifest is written last, so the folder is either complete or absent."""

    def __init__(self, folder: Path, remedy: str) -> None:
        self.folder, self.remedy = folder, remedy
        self.path = folder / "manifest.json"
        self._added: dict[str, _Part] = {}

    def write(self, parts: Mapping[str, Samples], preprocessing: str, **notes: Any) -> None:
        for name, samples in parts.items():
            digest = samples.digest()
            x, _ = self._save([samples.x], f"{digest}.x.npy")
            y = None
            if samples.y is not None:
                y, _ = self._save([samples.y.astype("<i8")], f"{digest}.y.npy")
            self._added[name] = _Part(digest=digest, count=len(samples.x), x=x, y=y)
        self.finish(preprocessing, **notes)

    def add(self, name: str, batches: Iterable[Array]) -> None:
        """One array, of which no more than a batch is ever in memory."""
        file, count = self._save(batches, f"{len(self._added)}.npy")
        self._added[name] = _Part(digest=file.sha256[:24], count=count, x=file, y=None)

    def finish(self, preprocessing: str, /, **notes: Any) -> Manifest:
        manifest = Manifest(preprocessing=preprocessing, parts=self._added, notes=notes)
        publish(self.path, text := manifest.to_json())
        self._added = {}
        return Manifest.model_validate_json(text)

    def manifest(self, *, thorough: bool = False) -> Manifest | None:
        """None if nothing is stored. Checks the files' sizes and, if `thorough`, their content."""
        if not self.path.exists():
            return None
        try:
            manifest = Manifest.model_validate_json(self.path.read_bytes())
        except ValidationError:
            raise self._damaged(self.path) from None
        if manifest.format > FORMAT:
            raise OsrBenchError(
                f"{self.path} has data format {manifest.format}. Upgrade osr-bench."
            )
        for file in manifest.files():
            path = self._sized(file)
            if thorough and file_digest(path) != file.sha256:
                raise self._damaged(path)
        return manifest

    def parts(self, manifest: Manifest) -> dict[str, Part]:
        def lazy(part: _Part) -> Lazy:
            labels = cache(lambda: self.rows(part.y).whole() if part.y else None)
            return Lazy(cache(lambda: self.rows(part.x)), labels)

        return {
            name: Part(part.digest, part.count, lazy(part), manifest.preprocessing)
            for name, part in manifest.parts.items()
        }

    def rows(self, file: _File) -> Rows:
        """Reading a large array a batch at a time leaves none of it in the process's memory."""
        path = self._sized(file)
        if not vouched(path, file.sha256, lambda: file_digest(path) == file.sha256):
            raise self._damaged(path)
        mapped = np.load(path, mmap_mode="r")
        rows = Rows.of(np.asarray(mapped))
        if file.size < LARGE_BYTES or not hasattr(mmap, "MADV_DONTNEED"):
            return rows

        def read(positions: Array) -> Array:
            batch = rows.read(positions)
            mapped.base.madvise(mmap.MADV_DONTNEED)
            return batch

        return replace(rows, read=read)

    def _save(self, batches: Iterable[Array], name: str) -> tuple[_File, int]:
        """NumPy pads a header so that the number of rows can be filled in afterwards."""
        with publishing(self.folder / name) as path:
            header, count = dict[str, Any](), 0
            with path.open("wb") as file:
                for batch in map(np.ascontiguousarray, batches):
                    if not header:
                        header = np.lib.format.header_data_from_array_1_0(batch)
                        np.lib.format.write_array_header_1_0(file, header)
                    file.write(batch.reshape(-1).view(np.uint8).data)
                    count += len(batch)
                file.seek(0)
                shape = count, *header["shape"][1:]
                np.lib.format.write_array_header_1_0(file, header | {"shape": shape})
            return _File(name=name, size=path.stat().st_size, sha256=file_digest(path)), count

    def _sized(self, file: _File) -> Path:
        path = self.folder / file.name
        if not path.is_file() or path.stat().st_size != file.size:
            raise self._damaged(path)
        return path

    def _damaged(self, path: Path) -> Damaged:
        return Damaged(f"{path} is damaged. {self.remedy}")
