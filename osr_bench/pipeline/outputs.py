"""Cache a network's outputs for each part of the data, in files that are mapped into memory.

A pass saves a chunk at a time, so a stopped pass can be resumed. The outputs of a network that is
not trained here are stored by its weights and by each sample, so that seeds, class splits and
methods share one pass.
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

CHUNK = 2048  # the number of samples that a pass computes before it saves them
NAMES = "samples"  # the array that says which sample each row belongs to
# These fields of a recipe can change the outputs that a set of weights gives.
_KEY_FIELDS = {"network", "version", "code", "pretrained", "head", "average"}
_KEY_FIELDS |= fields_of(ImageInput, Computation)

GetNetwork = Callable[[], FrozenNetwork]  # It is called only if a sample has no stored outputs.


def key_of(recipe: Recipe, state: Mapping[str, Tensor], order: tuple[int, ...] = ()) -> str:
    """Return the key of a fixed network's outputs. `state` has the tensors that they depend on."""
    recipe_part = recipe.model_dump(mode="json", include=_KEY_FIELDS)
    return digest_of([recipe_part, held_objects.digest(state), order, TRAINING_VERSION])


def of_trained(
    context: JobContext, folder: Path, digest: str, network: GetNetwork, part: Part, title: str
) -> Outputs:
    """Return the outputs of a network that was trained here.

    Their entry is named after the network's `digest`, so a retrained network never meets them.
    """
    path = folder / f"outputs-{digest[:12]}-{part.digest}.json"
    with locked(path):
        if entry := CacheEntry.find(path):
            return _outputs_in(entry)
        rows = context.rows(part)
        with context.timing("features"):
            # No other part shares these outputs, so a sample's position can serve as its name.
            names = np.arange(len(rows)).astype("S16")
            compute = partial(_compute, network)
            return _outputs_in(_assemble(path, path.stem, rows, names, compute, title, {}))


def of_fixed(context: JobContext, key: str, network: GetNetwork, part: Part, title: str) -> Outputs:
    """Return the outputs of a network that is not trained here.

    Under a probe only the embeddings are kept, as the logits depend on the classes.
    """
    recipe = context.job.spec.recipe
    rows = context.data.rows(part)
    folder = cache.network_folder(context.workspace.cache, key)
    path = folder / f"outputs-{rows.digest() if rows.name else part.digest}.json"
    notes = {"label": f"the outputs of {recipe.network}"}

    def compute(x: Rows) -> Iterator[Outputs]:
        for outputs in _compute(network, x):
            yield {"embeddings": outputs["embeddings"]} if recipe.probed else outputs

    with locked(folder):
        if entry := CacheEntry.find(path):
            return _outputs_in(entry)
        with context.timing("features"):
            if not rows.kind.has_samples:
                return _outputs_in(_store(path, len(rows), compute(rows), notes))
            names = rows.names()
            return _outputs_in(_assemble(path, "outputs", rows, names, compute, title, notes))


def _compute(network: GetNetwork, x: Rows) -> Iterator[Outputs]:
    return by_batch(network(), x)


def _outputs_in(entry: Entry) -> Outputs:
    return {name: entry[name] for name in entry.manifest.parts if name != NAMES}


def _store(path: Path, count: int, batches: Iterable[Outputs], notes: dict[str, str]) -> Entry:
    """Write the batches to a new entry in their order, without looking for stored outputs."""
    writer = EntryWriter(path, durable=False)
    with writer.adding_rows(count) as out:
        for start, chunk in _in_chunks(batches):
            out.put(start + np.arange(_length(chunk)), chunk)
    return Entry(path, writer.finish(notes))


def _assemble(
    path: Path,
    prefix: str,
    rows: Rows,
    names: Array,
    compute: Callable[[Rows], Iterable[Outputs]],
    title: str,
    notes: dict[str, str],
) -> Entry:
    """Write a new entry with the outputs of `rows`, whose samples have the given `names`.

    Outputs are copied from the entries whose file name starts with `prefix`, which include the
    chunks of a stopped pass. Only the remaining samples are passed to `compute`.
    """
    writer = EntryWriter(path, durable=False)
    chunk_prefix = f"{prefix}-chunk-{path.stem[-8:]}"
    with writer.adding_rows(len(rows)) as out:
        unfilled = _UnfilledRows(names, out)
        for manifest in sorted(path.parent.glob(f"{prefix}-*.json")):
            if unfilled.may_be_in(manifest) and (earlier := CacheEntry.find(manifest)):
                unfilled.fill_from(earlier.arrays())
        new_rows = unfilled.distinct_rows()
        with progress.track(f"features of {title}", len(new_rows)) as advance:
            if len(new_rows):
                for start, chunk in _in_chunks(compute(rows.take(new_rows)), advance):
                    end = start + _length(chunk)
                    named_chunk = chunk | {NAMES: names[new_rows[start:end]]}
                    unfilled.fill_from(named_chunk)
                    if end < len(new_rows):  # The entry itself is finished after the last chunk.
                        _save_chunk(path.parent, chunk_prefix, named_chunk)
    entry = Entry(path, writer.finish(notes))
    for manifest in path.parent.glob(f"{chunk_prefix}-*.json"):
        remove(manifest)
    return entry


def _save_chunk(folder: Path, prefix: str, chunk: Outputs) -> None:
    tag = hashlib.sha256(chunk[NAMES].tobytes()).hexdigest()[:24]
    writer = EntryWriter(folder / f"{prefix}-{tag}.json", durable=False)
    for name, values in chunk.items():
        writer.add(name, [values])
    writer.finish({})


class _UnfilledRows:
    """The rows of a new entry that still lack their outputs. Equal samples have equal names.

    The names are sorted for searching, and a "place" is a position among the sorted names.
    """

    def __init__(self, names: Array, out: RowWriter) -> None:
        self.out = out
        self.row_at = np.argsort(names, kind="stable")  # by place
        self.sorted_names = names[self.row_at]
        self.is_unfilled = np.ones(len(names), bool)  # by place

    def distinct_rows(self) -> Array:
        """Return the first row of each name that is still unfilled, in rising order."""
        is_first = np.concatenate([[True], self.sorted_names[1:] != self.sorted_names[:-1]])
        return np.sort(self.row_at[is_first & self.is_unfilled])

    def may_be_in(self, path: Path) -> bool:
        """Return whether an entry may hold an unfilled sample, reading only its samples' names.

        A damaged entry counts, so that the caller opens that entry and the damage is reported.
        """
        with suppress(Damaged):
            entry = Entry.open(path)
            if not entry or NAMES not in entry:
                return False
            _, places = self._matches(entry[NAMES])
            return places.size > 0
        return True

    def fill_from(self, outputs: Outputs) -> None:
        """Fill each row whose sample is among `outputs`. The rows are written in rising order."""
        source_rows, places = self._matches(outputs[NAMES])
        self.is_unfilled[places] = False
        rows = self.row_at[places]
        order = np.argsort(rows)
        for start in range(0, len(order), CHUNK):
            block = order[start : start + CHUNK]
            values = {name: outputs[name][source_rows[block]] for name in sorted(outputs)}
            self.out.put(rows[block], values)

    def _matches(self, names: Array) -> tuple[Array, Array]:
        """Return rows of `names`, and beside each row an unfilled place with the same name."""
        distinct, source_rows = np.unique(names, return_index=True)
        # Each name takes up the places from `first` to `first + counts`.
        first = np.searchsorted(self.sorted_names, distinct)
        counts = np.searchsorted(self.sorted_names, distinct, side="right") - first
        # Join those ranges of places into one array.
        offsets = first - (np.cumsum(counts) - counts)
        places = np.arange(counts.sum()) + np.repeat(offsets, counts)
        unfilled = self.is_unfilled[places]
        return np.repeat(source_rows, counts)[unfilled], places[unfilled]


def _in_chunks(
    batches: Iterable[Outputs], advance: Callable[[int], None] = lambda count: None
) -> Iterator[tuple[int, Outputs]]:
    """Join the batches into chunks, and yield each chunk with the number of samples before it."""
    pending: list[Outputs] = []
    start = end = 0

    def take_pending() -> Outputs:
        chunk = {name: np.concatenate([batch[name] for batch in pending]) for name in pending[0]}
        check_finite(chunk)
        pending.clear()
        return chunk

    for batch in batches:
        pending.append(batch)
        end += _length(batch)
        advance(_length(batch))
        if end - start >= CHUNK:
            yield start, take_pending()
            start = end
    if pending:
        yield start, take_pending()


def _length(outputs: Outputs) -> int:
    return len(next(iter(outputs.values())))
