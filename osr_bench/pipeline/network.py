"""Store a trained network in the cache, and read the network and its outputs back."""

from functools import cached_property
from typing import Any

import numpy as np

from osr_bench.core.schema import Frozen
from osr_bench.dataset import Array, Part
from osr_bench.errors import OsrBenchError
from osr_bench.models.cached import WEIGHTS
from osr_bench.pipeline import outputs
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.embeddings import CachedEncoder
from osr_bench.pipeline.moments import CachedMoments
from osr_bench.samples.rows import Rows
from osr_bench.storage import cache, encoders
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
    tuned_encoder: bool = False  # whether a text encoder of its own is stored beside it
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

    @cached_property
    def encoder(self) -> CachedEncoder | None:
        """Return the text encoder that stands before the network, if the samples are texts."""
        context = self.context
        if not context.job.encoder:
            return None
        if not self.notes.tuned_encoder:
            return context.published_encoder
        entry = encoders.find(context.workspace.cache, self.key)
        if entry is None:
            raise OsrBenchError("The cache was cleaned while this run used it. Run again.")
        return CachedEncoder(entry, context.job.encoder.model, context.hardware.device)

    def rows(self, part: Part) -> Rows:
        """Return a part's samples as the network takes them."""
        return self.context.rows(part, self.encoder)

    def outputs(self, part: Part, title: str) -> dict[str, Array]:
        """Return the network's outputs for a part. `title` names the part in the progress bar."""
        context = self.context
        if context.job.backbone_is_encoder:
            return self._with_logits({"embeddings": self.rows(part).whole()})
        if not self.notes.shared:
            return outputs.of_trained(
                context, self.folder, self.notes.digest, lambda: self.frozen, part, title
            )
        stored = outputs.of_fixed(context, self.notes.shared, lambda: self.frozen, part, title)
        return self._with_logits(stored) if context.job.spec.recipe.probed else stored

    def _with_logits(self, stored: dict[str, Array]) -> dict[str, Array]:
        """Apply the probe, under which only the embeddings are stored."""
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
    if notes.tuned_encoder and not encoders.find(context.workspace.cache, key):
        return None
    return CachedNetwork(context, key, notes, entry.file(WEIGHTS).read_bytes())


def store_network(
    context: JobContext, key: str, notes: NetworkNotes, content: bytes
) -> CachedNetwork:
    """Write a network to the cache, and return it. `content` is its safetensors file."""
    writer = EntryWriter(cache.weights_manifest(context.workspace.cache, key))
    writer.add_bytes(WEIGHTS, content, ".safetensors")
    writer.finish(notes.model_dump(mode="json"))
    return CachedNetwork(context, key, notes, content)
