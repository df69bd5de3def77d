"""Store a trained network in the cache, and read the network and its outputs back."""

from functools import cached_property
from typing import Any

import numpy as np

from osr_bench.core.schema import Frozen
from osr_bench.dataset import Array, Part
from osr_bench.models.cached import WEIGHTS
from osr_bench.pipeline import outputs
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.moments import CachedMoments
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter
from osr_bench.training import building, tensor_files
from osr_bench.training.curve import Epoch
from osr_bench.training.inference import FrozenNetwork


class NetworkNotes(Frozen):
    """The notes of a network's entry in the cache."""

    label: str
    digest: str  # the SHA-256 of the network's file
    seconds: float
    compiling_seconds: float = 0.0
    hardware: dict[str, Any]
    shared: str | None = None  # the key of the network's outputs, if it is not trained here
    probe: dict[str, Any] = {}  # noqa: RUF012
    curve: tuple[Epoch, ...] = ()


class CachedNetwork:
    """A trained network from the cache. Its module is built only if a sample has to pass it."""

    def __init__(self, context: JobContext, key: str, notes: NetworkNotes, content: bytes) -> None:
        self.context, self.key, self.notes, self.content = context, key, notes, content
        self.folder = cache.network_folder(context.workspace.cache, key)

    @cached_property
    def frozen(self) -> FrozenNetwork:
        context, job = self.context, self.context.job
        network = building.frozen_network(
            context.new_method(), job.spec.recipe, self.content, context.hardware, job.design
        )
        if not job.spec.own_network:
            network.validation_outputs = lambda: self.outputs(
                context.validation, "the validation set"
            )
        network.moment_store = self.moments
        return network

    @cached_property
    def moments(self) -> CachedMoments:
        return CachedMoments(self.folder, self.notes.digest, wanted=self.context.job.leaves_moments)

    def outputs(self, part: Part, title: str) -> dict[str, Array]:
        """Return the network's outputs for a part. `title` names the part in the progress bar."""
        context = self.context
        if not self.notes.shared:
            return outputs.of_trained(
                context, self.folder, self.notes.digest, lambda: self.frozen, part, title
            )
        stored = outputs.of_fixed(context, self.notes.shared, lambda: self.frozen, part, title)
        if not context.job.spec.recipe.frozen:
            return stored
        # Only the embeddings are stored under a probe, so the probe is applied here.
        weight, bias = self._probe
        logits = stored["embeddings"] @ weight.T
        return {"logits": np.add(logits, bias, out=logits), **stored}

    @cached_property
    def _probe(self) -> tuple[Array, Array]:
        tensors = tensor_files.decode(self.content)
        return tensors["probe.weight"].numpy(), tensors["probe.bias"].numpy()


def cached_network(context: JobContext, key: str) -> CachedNetwork | None:
    """Return the network with this key, or None if the cache does not hold it undamaged."""
    if not (entry := CacheEntry.find(cache.weights_manifest(context.workspace.cache, key))):
        return None
    notes = NetworkNotes.model_validate(entry.notes)
    return CachedNetwork(context, key, notes, entry.file(WEIGHTS).read_bytes())


def store_network(
    context: JobContext, key: str, notes: NetworkNotes, content: bytes
) -> CachedNetwork:
    """Write a network to the cache, and return it. `content` is its safetensors file."""
    writer = EntryWriter(cache.weights_manifest(context.workspace.cache, key))
    writer.add_bytes(WEIGHTS, content, ".safetensors")
    writer.finish(notes.model_dump(mode="json"))
    return CachedNetwork(context, key, notes, content)
