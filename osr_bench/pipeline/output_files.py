"""Outputs in checked safetensors files, which are written in pieces and read by mapping them."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from osr_bench.core.files import publishing
from osr_bench.dataset import Array
from osr_bench.storage import cache

NAMES = "samples"  # the array that says which sample each row belongs to
_TYPES: dict[str, np.dtype[Any]] = {"F32": np.dtype("<f4"), "U8": np.dtype("u1")}


class OutputWriter:
    """Takes the rows in any order. It writes and does not map, so a full disk is an error."""

    def __init__(self, file: BinaryIO, count: int) -> None:
        self.file, self.count, self.starts = file, count, dict[str, int]()

    def put(self, rows: Array, outputs: Mapping[str, Array]) -> None:
        self.starts = self.starts or self._laid_out(outputs)
        breaks = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
        for name, values in outputs.items():
            for first, end in pairwise(breaks):
                self.file.seek(self.starts[name] + int(rows[first]) * values[:1].nbytes)
                self.file.write(values[first:end].tobytes())

    def _laid_out(self, outputs: Mapping[str, Array]) -> dict[str, int]:
        header: dict[str, Any] = {"__metadata__": {"sha256": cache.BLANK}}
        kinds, end = {dtype: kind for kind, dtype in _TYPES.items()}, 0
        for name, values in outputs.items():
            header[name] = {
                "dtype": kinds[values.dtype],
                "shape": [self.count, *values.shape[1:]],
                "data_offsets": [end, end := end + self.count * values[:1].nbytes],
            }
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-(len(text) + 8) % 64)  # so that the arrays are aligned
        self.file.write(len(text).to_bytes(8, "little") + text)
        return {name: 8 + len(text) + header[name]["data_offsets"][0] for name in outputs}


@contextmanager
def written(path: Path, count: int) -> Iterator[OutputWriter]:
    with publishing(path, durable=False) as partial, partial.open("w+b") as file:
        yield OutputWriter(file, count)
        cache.seal(file, path.name)


def as_stored(names: Array) -> Array:
    """Samples' names as rows of bytes, since the format has no strings."""
    return names.view(np.uint8).reshape(len(names), -1)


def as_names(stored: Array) -> Array:
    return stored.view("S16").ravel()


def mapped(path: Path) -> dict[str, Array]:
    """Unchecked: ask `cache.is_sound` first."""
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].tobytes())
    return {
        name: np.frombuffer(
            content,
            _TYPES[about["dtype"]],
            math.prod(about["shape"]),
            start + about["data_offsets"][0],
        ).reshape(about["shape"])
        for name, about in header.items()
        if name != "__metadata__"
    }
