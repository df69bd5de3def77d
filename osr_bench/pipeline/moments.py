"""Cache the inner layers' moments, so that later runs on a network need no pass of their own.

A method such as `gram` computes too much from each sample to store. Such a method therefore runs
first, and the moments are a by-product of its pass.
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
MAX_BYTES = 2 * 10**9  # for one network; samples beyond this limit pass the network again


class CachedMoments:
    """The stored moments of the network with this `digest`, as one array for each layer.

    New moments are stored only while `wanted` is true, which ends when the store is full.
    """

    def __init__(self, folder: Path, digest: str, *, wanted: bool) -> None:
        self.folder, self.wanted = folder, wanted
        self.prefix = f"moments-{digest[:12]}"
        self._opened: dict[Path, dict[str, Array]] = {}

    def get_or_compute(self, x: Rows, compute: Callable[[Rows], list[Array]]) -> list[Array]:
        """Return the moments of `x`. Only samples that are not stored are passed to `compute`."""
        entries = list(self._entries())
        if not entries:
            computed = compute(x)
            self.store(x, computed)
            return computed
        names = x.names()
        is_missing = np.ones(len(x), bool)
        moments: list[Array] = []

        def fill(rows: Array, layers: list[Array]) -> None:
            if not moments:  # The first values show how wide each layer's moments are.
                moments.extend(np.empty((len(x), layer.shape[1]), np.float32) for layer in layers)
            for target, values in zip(moments, layers, strict=True):
                target[rows] = values
            is_missing[rows] = False

        for entry in entries:
            stored_names = entry[NAMES]  # `_write` has sorted these names.
            places = np.searchsorted(stored_names, names).clip(max=len(stored_names) - 1)
            rows = np.flatnonzero(is_missing & (stored_names[places] == names))
            if len(rows):
                n_layers = len(entry) - 1
                fill(rows, [entry[str(layer)][places[rows]] for layer in range(n_layers)])
        rows = np.flatnonzero(is_missing)
        if len(rows):
            computed = compute(x.take(rows))
            fill(rows, computed)
            self._write(names[rows], computed)
        return moments

    def store(self, x: Rows, layers: list[Array]) -> None:
        """Store the moments of `x`, if they are wanted."""
        if self.wanted:
            self._write(x.names(), layers)

    def _write(self, names: Array, layers: list[Array]) -> None:
        stored_bytes = sum(values.nbytes for entry in self._entries() for values in entry.values())
        if stored_bytes + sum(values.nbytes for values in layers) > MAX_BYTES:
            self.wanted = False
        if not (self.wanted and len(names)):
            return
        names, first_rows = np.unique(names, return_index=True)
        tag = hashlib.sha256(names.tobytes()).hexdigest()[:24]
        writer = EntryWriter(self.folder / f"{self.prefix}-{tag}.json", durable=False)
        writer.add(NAMES, [names])
        for index, values in enumerate(layers):
            writer.add(str(index), [values[first_rows]])
        writer.finish({})

    def discard(self) -> None:
        """Delete all of this network's moments from the cache."""
        self._opened.clear()
        for path in self._manifests():
            remove(path)

    def _manifests(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.prefix}-*.json"))

    def _entries(self) -> Iterator[dict[str, Array]]:
        for path in self._manifests():
            with suppress(FileNotFoundError, Damaged):  # Another worker has discarded the entry.
                if path not in self._opened and (entry := CacheEntry.find(path)):
                    self._opened[path] = entry.arrays()
            if path in self._opened:
                yield self._opened[path]
