"""A network's outputs for one part of the data: a file in the cache, which is mapped into memory.

A pass saves a chunk at a time, so one that was stopped goes on. The outputs of a network that is
not trained here are kept by its weights and by each sample, so that seeds, class splits and methods
share one pass.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors
from torch import Tensor

from osr_bench.backbones.design import GIVEN
from osr_bench.core import progress
from osr_bench.core.files import digest_of, locked, publish
from osr_bench.core.user_code import held_objects
from osr_bench.dataset import Array, Part
from osr_bench.models.guards import check_finite
from osr_bench.pipeline import output_files
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.output_files import NAMES, as_names, as_stored
from osr_bench.recipe import Recipe
from osr_bench.samples.rows import Rows
from osr_bench.storage import cache
from osr_bench.training.inference import FrozenNetwork, Outputs, by_batch
from osr_bench.training.presets import TRAINING_VERSION

CHUNK = 2048  # samples
_SHAPING = {
    *("network", "version", "code", "pretrained", "input_size", "crop", "stretch", "interpolation"),
    *("mean", "std", "mirror_average", "float32", "head", "average"),
}

Network = Callable[[], FrozenNetwork]  # called only if a sample has not passed it yet


def key_of(recipe: Recipe, state: Mapping[str, Tensor], order: tuple[int, ...] = ()) -> str:
    """`state` holds the tensors that the kept outputs depend on."""
    shaping = recipe.model_dump(mode="json", include=_SHAPING)
    return digest_of([shaping, held_objects.digest(state), order, TRAINING_VERSION])


def of_trained(
    context: JobContext, folder: Path, digest: str, network: Network, part: Part, name: str
) -> Outputs:
    """Named after the network's `digest` too, so that a retrained one never meets old outputs."""
    path = folder / f"outputs-{digest[:12]}-{part.digest}.safetensors"
    with locked(path):
        if not cache.is_sound(path):
            with context.timing("features"):
                rows = context.data.rows(part)
                places = np.arange(len(rows)).astype("S16")
                _make(path, path.stem, rows, places, lambda x: by_batch(network(), x), name)
        return _opened(path)


def of_fixed(context: JobContext, key: str, network: Network, part: Part, name: str) -> Outputs:
    """Under a probe the embeddings alone are kept, as the logits depend on the classes."""
    recipe, rows = context.job.spec.recipe, context.data.rows(part)
    folder = cache.network_folder(context.workspace.cache, key)
    path = folder / f"outputs-{rows.digest() if rows.name else part.digest}.safetensors"

    def passed(x: Rows) -> Iterator[Outputs]:
        for found in by_batch(network(), x):
            yield {"embeddings": found["embeddings"]} if recipe.probed else found

    with locked(folder):
        if not cache.is_sound(path):
            label = json.dumps({"label": f"the outputs of {recipe.network}"})
            publish(folder / "about.json", label, durable=False)
            with context.timing("features"):
                if recipe.network == GIVEN:
                    _copy(path, len(rows), passed(rows))
                else:
                    _make(path, "outputs", rows, rows.names(), passed, name)
        cache.note_use(folder)
        return _opened(path)


def _opened(path: Path) -> Outputs:
    return {name: values for name, values in output_files.mapped(path).items() if name != NAMES}


def _copy(path: Path, count: int, batches: Iterable[Outputs]) -> None:
    with output_files.written(path, count) as out:
        for start, chunk in _in_chunks(batches):
            out.put(start + np.arange(_length(chunk)), chunk)


def _make(
    path: Path,
    prefix: str,
    rows: Rows,
    names: Array,
    extract: Callable[[Rows], Iterable[Outputs]],
    title: str,
) -> None:
    """`extract` gets those samples alone that are in no file whose name starts with `prefix`."""
    path.unlink(missing_ok=True)
    with output_files.written(path, len(rows)) as out:
        wanted = _Wanted(names, out)
        for earlier in sorted(path.parent.glob(f"{prefix}-*.safetensors")):
            if wanted.may_be_in(earlier):
                if cache.is_sound(earlier):
                    wanted.take_from(output_files.mapped(earlier))
                else:
                    earlier.unlink(missing_ok=True)
        new = wanted.rows()
        with progress.track(f"features of {title}", len(new)) as advance:
            for start, chunk in _in_chunks(extract(rows.take(new)), advance) if len(new) else ():
                own = names[new[start : start + _length(chunk)]]
                chunk[NAMES] = as_stored(own)
                wanted.take_from(chunk)
                if start + len(own) < len(new):
                    tag = hashlib.sha256(own.tobytes()).hexdigest()[:24]
                    name = f"{prefix}-chunk-{path.stem[-8:]}-{tag}.safetensors"
                    _copy(path.with_name(name), len(own), [chunk])
    for chunk_file in path.parent.glob(f"{prefix}-chunk-{path.stem[-8:]}-*"):
        chunk_file.unlink(missing_ok=True)


class _Wanted:
    """The rows of a file that are still to be filled. Equal samples have equal names."""

    def __init__(self, names: Array, out: output_files.OutputWriter) -> None:
        self.out, self.order = out, np.argsort(names, kind="stable")
        self.names, self.open = names[self.order], np.ones(len(names), bool)

    def rows(self) -> Array:
        """The first of each name."""
        is_first = np.concatenate([[True], self.names[1:] != self.names[:-1]])
        return np.sort(self.order[is_first & self.open])

    def may_be_in(self, path: Path) -> bool:
        """Without reading its outputs. A damaged file may, so that it is reported."""
        with suppress(OSError, ValueError, safetensors.SafetensorError):  # noqa: SIM117
            with safetensors.safe_open(path, "np") as file:
                return bool(self._matches(file.get_tensor(NAMES))[0].size)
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
        distinct, sources = np.unique(as_names(names), return_index=True)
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
