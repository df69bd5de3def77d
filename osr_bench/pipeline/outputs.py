"""A network's outputs for one part of the data: a file in the cache, which is mapped into memory.

A pass saves a chunk at a time, so one that was stopped goes on. The outputs of a network that is
not trained here are kept by its weights and by each sample, so that seeds, class splits and methods
share one pass.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from osr_bench.core import progress
from osr_bench.core.files import digest_of, locked
from osr_bench.core.user_code import held_objects
from osr_bench.dataset import Array, Part
from osr_bench.models.guards import check_finite
from osr_bench.pipeline.context import JobContext
from osr_bench.recipe import Computation, ImageInput, Recipe, fields_of
from osr_bench.samples.rows import Rows
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.entry import Damaged, Entry, remove
from osr_bench.storage.writer import EntryWriter, RowWriter
from osr_bench.training.inference import FrozenNetwork, Outputs, by_batch
from osr_bench.training.presets import TRAINING_VERSION

CHUNK = 2048  # samples
NAMES = "samples"  # the array that says which sample each row belongs to
_SHAPING = fields_of(ImageInput, Computation) | {
    *("network", "version", "code", "pretrained", "head", "average"),
}

Network = Callable[[], FrozenNetwork]  # called only if a sample has not passed it yet


def key_of(recipe: Recipe, state: Mapping[str, Tensor], order: tuple[int, ...] = ()) -> str:
    """`state` holds the tensors that the kept outputs depend on."""
    shaping = recipe.model_dump(mode="json", include=_SHAPING)
    return digest_of([shaping, held_objects.digest(state), order, TRAINING_VERSION])


def of_trained(
    context: JobContext, folder: Path, digest: str, network: Network, part: Part, name: str
) -> Outputs:
    """Return the outputs of a network that was trained here.

    Their entry is named after the network's `digest`, so a retrained network never meets them.
    """
    path = folder / f"outputs-{digest[:12]}-{part.digest}.json"
    with locked(path):
        if entry := CacheEntry.find(path):
            return _outputs_in(entry)
        with context.timing("features"):
            rows = context.data.rows(part)
            places, passed = np.arange(len(rows)).astype("S16"), partial(_passed, network)
            return _outputs_in(_make(path, path.stem, rows, places, passed, name, {}))


def of_fixed(context: JobContext, key: str, network: Network, part: Part, name: str) -> Outputs:
    """Return the outputs of a network that is not trained here.

    Under a probe only the embeddings are kept, as the logits depend on the classes.
    """
    recipe, rows = context.job.spec.recipe, context.data.rows(part)
    folder = cache.network_folder(context.workspace.cache, key)
    path = folder / f"outputs-{rows.digest() if rows.name else part.digest}.json"
    notes = {"label": f"the outputs of {recipe.network}"}

    def passed(x: Rows) -> Iterator[Outputs]:
        for outputs in _passed(network, x):
            yield {"embeddings": outputs["embeddings"]} if recipe.probed else outputs

    with locked(folder):
        if entry := CacheEntry.find(path):
            return _outputs_in(entry)
        with context.timing("features"):
            if not rows.kind.has_samples:
                return _outputs_in(_store(path, len(rows), passed(rows), notes))
            return _outputs_in(_make(path, "outputs", rows, rows.names(), passed, name, notes))


def _passed(network: Network, x: Rows) -> Iterator[Outputs]:
    return by_batch(network(), x)


def _outputs_in(entry: Entry) -> Outputs:
    return {name: entry[name] for name in entry.manifest.parts if name != NAMES}


def _store(path: Path, count: int, batches: Iterable[Outputs], notes: dict[str, str]) -> Entry:
    writer = EntryWriter(path, durable=False)
    with writer.adding_rows(count) as out:
        for start, chunk in _in_chunks(batches):
            out.put(start + np.arange(_length(chunk)), chunk)
    return Entry(path, writer.finish(notes))


def _make(
    path: Path,
    prefix: str,
    rows: Rows,
    names: Array,
    extract: Callable[[Rows], Iterable[Outputs]],
    title: str,
    notes: dict[str, str],
) -> Entry:
    """`extract` gets only those samples that are in no entry whose name starts with `prefix`."""
    writer, chunk_prefix = EntryWriter(path, durable=False), f"{prefix}-chunk-{path.stem[-8:]}"
    with writer.adding_rows(len(rows)) as out:
        wanted = _Wanted(names, out)
        for manifest in sorted(path.parent.glob(f"{prefix}-*.json")):
            if wanted.may_be_in(manifest) and (earlier := CacheEntry.find(manifest)):
                wanted.take_from(earlier.arrays())
        new = wanted.rows()
        with progress.track(f"features of {title}", len(new)) as advance:
            for start, chunk in _in_chunks(extract(rows.take(new)), advance) if len(new) else ():
                own = names[new[start : start + _length(chunk)]]
                wanted.take_from(chunk | {NAMES: own})
                if start + len(own) < len(new):
                    tag = hashlib.sha256(own.tobytes()).hexdigest()[:24]
                    _save_chunk(path.with_name(f"{chunk_prefix}-{tag}.json"), chunk | {NAMES: own})
    entry = Entry(path, writer.finish(notes))
    for manifest in path.parent.glob(f"{chunk_prefix}-*.json"):
        remove(manifest)
    return entry


def _save_chunk(path: Path, chunk: Outputs) -> None:
    writer = EntryWriter(path, durable=False)
    for name, values in chunk.items():
        writer.add(name, [values])
    writer.finish({})


class _Wanted:
    """The rows of a file that are still to be filled. Equal samples have equal names."""

    def __init__(self, names: Array, out: RowWriter) -> None:
        self.out, self.order = out, np.argsort(names, kind="stable")
        self.names, self.open = names[self.order], np.ones(len(names), bool)

    def rows(self) -> Array:
        """The first of each name."""
        is_first = np.concatenate([[True], self.names[1:] != self.names[:-1]])
        return np.sort(self.order[is_first & self.open])

    def may_be_in(self, path: Path) -> bool:
        """Look at an entry's sample names alone. A damaged entry counts, so that it is reported."""
        with suppress(Damaged):
            entry = Entry.open(path)
            return bool(entry and NAMES in entry and self._matches(entry[NAMES])[0].size)
        return True

    def take_from(self, found: Outputs) -> None:
        sources, targets = self._matches(found[NAMES])
        self.open[targets] = False
        order = np.argsort(rows := self.order[targets])
        for start in range(0, len(order), CHUNK):
            some = order[start : start + CHUNK]
            self.out.put(rows[some], {name: found[name][sources[some]] for name in sorted(found)})

    def _matches(self, names: Array) -> tuple[Array, Array]:
        """Pairs of a row among `names` and an open place among the sorted ones."""
        distinct, sources = np.unique(names, return_index=True)
        first = np.searchsorted(self.names, distinct)
        counts = np.searchsorted(self.names, distinct, side="right") - first
        targets = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        still = self.open[targets]
        return np.repeat(sources, counts)[still], targets[still]


def _in_chunks(
    batches: Iterable[Outputs], advance: Callable[[int], None] = lambda count: None
) -> Iterator[tuple[int, Outputs]]:
    """Each with the number of samples before it."""
    held, start, count = list[Outputs](), 0, 0

    def joined() -> Outputs:
        check_finite(chunk := {name: np.concatenate([b[name] for b in held]) for name in held[0]})
        held.clear()
        return chunk

    for batch in batches:
        held.append(batch)
        count += _length(batch)
        advance(_length(batch))
        if count - start >= CHUNK:
            yield start, joined()
            start = count
    if held:
        yield start, joined()


def _length(outputs: Outputs) -> int:
    return len(next(iter(outputs.values())))
