"""The inner layers' moments, which one run leaves in the cache for later runs on its network.

A method such as `gram` makes too much of each sample to keep. So it runs first, and the moments
are a by-product of its pass.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from osr_bench.dataset import Array
from osr_bench.samples.rows import Rows
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.entry import Damaged, remove
from osr_bench.storage.writer import EntryWriter

NAMES = "samples"  # the array that says which sample each row belongs to
MAX_BYTES = 2 * 10**9  # for one network; further samples pass it again


class CachedMoments:
    """`digest` is the network's. Nothing is added unless `wanted`, or once it is full."""

    def __init__(self, folder: Path, digest: str, *, wanted: bool) -> None:
        self.folder, self.prefix, self.wanted = folder, f"moments-{digest[:12]}", wanted
        self._opened: dict[Path, dict[str, Array]] = {}

    def of(self, x: Rows, compute: Callable[[Rows], list[Array]]) -> list[Array]:
        """`compute` gets those samples alone that no file holds."""
        files = list(self._files())
        if not files:
            self.keep(x, found := compute(x))
            return found
        names, missing, found = x.names(), np.ones(len(x), bool), []

        def put(rows: Array, layers: list[Array]) -> None:
            found[:] = found or [np.empty((len(x), m.shape[1]), np.float32) for m in layers]
            for whole, values in zip(found, layers, strict=True):
                whole[rows] = values
            missing[rows] = False

        for file in files:
            held = file[NAMES]  # sorted
            places = np.searchsorted(held, names).clip(max=len(held) - 1)
            if len(rows := np.flatnonzero(missing & (held[places] == names))):
                put(rows, [file[str(at)][places[rows]] for at in range(len(file) - 1)])
        if len(rows := np.flatnonzero(missing)):
            put(rows, new := compute(x.take(rows)))
            self._write(names[rows], new)
        return found

    def keep(self, x: Rows, layers: list[Array]) -> None:
        if self.wanted:
            self._write(x.names(), layers)

    def _write(self, names: Array, layers: list[Array]) -> None:
        held = sum(values.nbytes for file in self._files() for values in file.values())
        self.wanted &= held + sum(values.nbytes for values in layers) <= MAX_BYTES
        if not (self.wanted and len(names)):
            return
        names, first = np.unique(names, return_index=True)
        tag = hashlib.sha256(names.tobytes()).hexdigest()[:24]
        writer = EntryWriter(self.folder / f"{self.prefix}-{tag}.json", durable=False)
        writer.add(NAMES, [names])
        for index, values in enumerate(layers):
            writer.add(str(index), [values[first]])
        writer.finish({})

    def discard(self) -> None:
        self._opened.clear()
        for path in self._manifests():
            remove(path)

    def _manifests(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.prefix}-*.json"))

    def _files(self) -> Iterator[dict[str, Array]]:
        for path in self._manifests():
            with suppress(FileNotFoundError, Damaged):  # another worker has discarded the entry
                if path not in self._opened and (entry := CacheEntry.find(path)):
                    self._opened[path] = entry.arrays()
            if path in self._opened:
                yield self._opened[path]
