"""Decoded samples on disk: arrays that are memory-mapped, and a manifest that vouches for them."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from osr_bench.dataset import Array, Part, Samples
from osr_bench.errors import OsrBenchError
from osr_bench.files import file_digest, publish, publishing
from osr_bench.schema import Checksummed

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

    def write(self, parts: Mapping[str, Samples], preprocessing: str, **notes: Any) -> None:
        stored = {}
        for name, samples in parts.items():
            digest = samples.digest()
            x = self._save(f"{digest}.x.npy", samples.x)
            y = (
                None
                if samples.y is None
                else self._save(f"{digest}.y.npy", samples.y.astype("<i8"))
            )
            stored[name] = _Part(digest=digest, count=len(samples.x), x=x, y=y)
        manifest = Manifest(preprocessing=preprocessing, parts=stored, notes=notes)
        publish(self.path, manifest.to_json())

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
            self._check(file, thorough=thorough)
        return manifest

    def parts(self, manifest: Manifest) -> dict[str, Part]:
        return {
            name: Part(
                part.digest, part.count, cache(partial(self._load, part)), manifest.preprocessing
            )
            for name, part in manifest.parts.items()
        }

    def _save(self, name: str, array: Array) -> _File:
        with publishing(self.folder / name) as path:
            with path.open("wb") as file:
                np.save(file, np.ascontiguousarray(array))
            return _File(name=name, size=path.stat().st_size, sha256=file_digest(path))

    def _load(self, part: _Part) -> Samples:
        def mapped(file: _File) -> Array:
            return np.asarray(np.load(self._check(file, thorough=True), mmap_mode="r"))

        return Samples(mapped(part.x), mapped(part.y) if part.y else None)

    def _check(self, file: _File, *, thorough: bool) -> Path:
        path = self.folder / file.name
        if not path.is_file() or path.stat().st_size != file.size:
            raise self._damaged(path)
        if thorough and file_digest(path) != file.sha256:
            raise self._damaged(path)
        return path

    def _damaged(self, path: Path) -> Damaged:
        return Damaged(f"{path} is damaged. {self.remedy}")
