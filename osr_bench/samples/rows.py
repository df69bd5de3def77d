"""Samples that stay where they are until some of them are asked for."""

from __future__ import annotations

import hashlib
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from osr_bench.core import settings
from osr_bench.core.files import writing
from osr_bench.core.parallel import in_parallel
from osr_bench.samples import BY_SHAPE, settled_kind
from osr_bench.samples.kind import SampleKind

Array = NDArray[Any]

RESIDENT_BYTES = 2 * 10**9  # more than this is not held in memory at once
PIECE_BYTES = 1 << 22


@dataclass(frozen=True)
class Rows:
    """Indexing it reads samples into an array. `take` makes a view, and reads nothing.

    Attributes:
        read: Returns the samples at some positions of their source.
        index: The position of each of these rows.
        sample_shape: That of one sample.
        dtype: That of its values.
        name: For files, returns 16 bytes for each position that stand for its content.
        array: These very rows, if they are one array already.
        kind: The kind of the samples. By default it follows from their shape.
    """

    read: Callable[[Array], Array] = field(repr=False)
    index: Array = field(repr=False)
    sample_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    name: Callable[[Array], Array] | None = field(default=None, repr=False)
    array: Array | None = field(default=None, repr=False)
    kind: SampleKind = BY_SHAPE

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", settled_kind(self.sample_shape, self.kind))

    @classmethod
    def of(cls, x: Array | Rows) -> Rows:
        if isinstance(x, Rows):
            return x
        return cls(x.__getitem__, np.arange(len(x)), x.shape[1:], x.dtype, array=x)

    @classmethod
    def joined(cls, blocks: Sequence[Rows]) -> Rows:
        """One after another. They have names if all of them do."""
        if len(blocks) == 1:
            return blocks[0]
        starts = np.cumsum([0, *map(len, blocks)])

        def gathered(of: Callable[[Rows], Array]) -> Callable[[Array], Array]:
            def gather(positions: Array) -> Array:
                owners = np.searchsorted(starts, positions, side="right") - 1
                order = np.argsort(owners, kind="stable")
                found = [
                    of(blocks[at].take(positions[owners == at] - starts[at]))
                    for at in np.unique(owners).tolist()
                ]
                return found[0] if len(found) == 1 else np.concatenate(found)[np.argsort(order)]

            return gather

        shape, dtype = blocks[0].sample_shape, np.result_type(*(block.dtype for block in blocks))
        name = gathered(Rows.names) if all(block.name for block in blocks) else None
        read = gathered(lambda block: block[:].astype(dtype, copy=False))
        return cls(read, np.arange(starts[-1]), shape, dtype, name)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.sample_shape

    @property
    def sample_bytes(self) -> int:
        return max(math.prod(self.sample_shape) * self.dtype.itemsize, 1)

    @property
    def nbytes(self) -> int:
        return len(self) * self.sample_bytes

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Array | slice) -> Array:
        return self.read(self.index[rows])

    def take(self, rows: Array | slice) -> Rows:
        return replace(self, index=self.index[rows], array=None)

    def converted(self, change: Callable[[Array], Array]) -> Rows:
        """With each batch passed through `change` as it is read."""
        first = change(self[:1])
        return Rows(lambda at: change(self.read(at)), self.index, first.shape[1:], first.dtype)

    def batches(self, plan: Sequence[Array | slice] | None = None) -> Iterator[Array]:
        """The rows of each entry of `plan`, or else all in order. Files are decoded in parallel."""
        if plan is None:
            size = max(PIECE_BYTES // self.sample_bytes, 1)
            size = min(size, 256) if self.name else size
            plan = [slice(start, start + size) for start in range(0, len(self), size)]
        return in_parallel(self.__getitem__, plan, len(self) if self.name else 0)

    def whole(self) -> Array:
        """As one array. A large one is mapped from a temporary file in the cache folder."""
        if self.array is not None:
            return self.array
        if self.nbytes <= RESIDENT_BYTES:
            x, start = np.empty(self.shape, self.dtype), 0
            for batch in self.batches():
                x[start : (start := start + len(batch))] = batch
            return x
        with writing(folder := settings.cache_dir()):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as file:
                for batch in self.batches():
                    file.write(np.ascontiguousarray(batch).data)
                file.flush()
                return np.asarray(np.memmap(file, self.dtype, "r", shape=self.shape))

    def names(self) -> Array:
        """16 bytes for each sample, equal for equal ones. Files are not decoded for it."""
        if self.name:
            return self.name(self.index)
        shape = repr(self.sample_shape).encode()
        return self.hashes(lambda sample: hashlib.sha256(shape + sample).digest()[:16])

    def hashes(self, of: Callable[[bytes], bytes]) -> Array:
        found = (np.array([of(x.tobytes()) for x in batch], "S16") for batch in self.batches())
        return np.concatenate([np.empty(0, "S16"), *found])

    def digest(self, y: Array | None = None) -> str:
        """Of the samples and their labels. For files it is that of their names."""
        content = hashlib.sha256(repr((self.shape, self.dtype.name)).encode())
        for batch in [self.names()] if self.name else self.batches():
            content.update(np.ascontiguousarray(batch).data)
        if y is not None:
            content.update(np.ascontiguousarray(y, "<i8").data)
        return content.hexdigest()[:24]
