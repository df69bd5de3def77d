"""Read samples on demand, so that a data set need not fit into memory."""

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
from osr_bench.samples.texts import as_bytes

Array = NDArray[Any]

RESIDENT_BYTES = 2 * 10**9  # larger arrays are not held in memory at once
PIECE_BYTES = 1 << 22  # the default size of a batch


@dataclass(frozen=True)
class Rows:
    """A sequence of samples that are read only when they are indexed.

    Indexing reads samples into an array. `take` makes a view, and reads nothing.

    Attributes:
        read: A function that returns the samples at some positions of the source.
        index: The position in the source of each row.
        sample_shape: The shape of one sample.
        dtype: The type of the samples' values.
        name: For samples that are files, a function that returns 16 bytes for each position, which
            stand for the file's content.
        array: The array that holds exactly these rows, if there is such an array.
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
        """Return an array as `Rows`, without copying it. `Rows` are returned as they are."""
        if isinstance(x, Rows):
            return x
        if x.dtype.kind == "U":
            x = x.astype(object)
        return cls(x.__getitem__, np.arange(len(x)), x.shape[1:], x.dtype, array=x)

    @classmethod
    def joined(cls, blocks: Sequence[Rows]) -> Rows:
        """Return the blocks' rows one after another. The result has `name` if every block has."""
        if len(blocks) == 1:
            return blocks[0]
        starts = np.cumsum([0, *map(len, blocks)])
        dtype = np.result_type(*(block.dtype for block in blocks))

        def gather(positions: Array, read_block: Callable[[Rows], Array]) -> Array:
            """Read the wanted rows of each block at once, and restore the order of `positions`."""
            owners = np.searchsorted(starts, positions, side="right") - 1
            pieces = [
                read_block(blocks[owner].take(positions[owners == owner] - starts[owner]))
                for owner in np.unique(owners).tolist()
            ]
            if len(pieces) == 1:
                return pieces[0]
            order = np.argsort(owners, kind="stable")
            return np.concatenate(pieces)[np.argsort(order)]

        def read(positions: Array) -> Array:
            return gather(positions, lambda block: block[:].astype(dtype, copy=False))

        def name(positions: Array) -> Array:
            return gather(positions, Rows.names)

        all_named = all(block.name for block in blocks)
        index = np.arange(starts[-1])
        return cls(read, index, blocks[0].sample_shape, dtype, name if all_named else None)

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
        """Return a view of some rows, without reading them."""
        return replace(self, index=self.index[rows], array=None)

    def converted(self, change: Callable[[Array], Array]) -> Rows:
        """Return a view that passes each batch through `change` as the batch is read."""

        def read(positions: Array) -> Array:
            return change(self.read(positions))

        first = change(self[:1])
        return Rows(read, self.index, first.shape[1:], first.dtype)

    def batches(self, plan: Sequence[Array | slice] | None = None) -> Iterator[Array]:
        """Yield a batch for each entry of `plan`, or by default all the rows in order.

        Samples that are files are decoded in parallel.
        """
        if plan is None:
            size = max(PIECE_BYTES // self.sample_bytes, 1)
            if self.name:
                size = min(size, 256)
            plan = [slice(start, start + size) for start in range(0, len(self), size)]
        return in_parallel(self.__getitem__, plan, files=len(self) if self.name else 0)

    def whole(self) -> Array:
        """Return all the rows as one array. A large array is mapped from a file in the cache."""
        if self.array is not None:
            return self.array
        if self.nbytes <= RESIDENT_BYTES or self.dtype.hasobject:
            x = np.empty(self.shape, self.dtype)
            start = 0
            for batch in self.batches():
                x[start : start + len(batch)] = batch
                start += len(batch)
            return x
        folder = settings.cache_dir()
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as file:
                for batch in self.batches():
                    file.write(np.ascontiguousarray(batch).data)
                file.flush()
                return np.asarray(np.memmap(file, self.dtype, "r", shape=self.shape))

    def names(self) -> Array:
        """Return 16 bytes for each sample, which are equal for equal samples.

        Files are named without being decoded.
        """
        if self.name:
            return self.name(self.index)
        shape = repr(self.sample_shape).encode()
        return self.hashes(lambda sample: hashlib.sha256(shape + sample).digest()[:16])

    def hashes(self, hash_sample: Callable[[bytes], bytes]) -> Array:
        """Return the 16 bytes that `hash_sample` makes of each sample's values."""
        hashes = [np.empty(0, "S16")]
        for batch in self.batches():
            hashes.append(np.array(list(map(hash_sample, as_bytes(batch))), "S16"))
        return np.concatenate(hashes)

    def digest(self, y: Array | None = None) -> str:
        """Return a hash of the samples and the labels `y`. Files and texts count by `names`."""
        hasher = hashlib.sha256(repr((self.shape, self.dtype.name)).encode())
        if self.name or self.dtype.hasobject:
            hasher.update(np.ascontiguousarray(self.names()).data)
        else:
            for batch in self.batches():
                hasher.update(np.ascontiguousarray(batch).data)
        if y is not None:
            hasher.update(np.ascontiguousarray(y, "<i8").data)
        return hasher.hexdigest()[:24]
