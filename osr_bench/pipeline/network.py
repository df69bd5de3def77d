"""A job's trained network and its outputs: from the cache, or made and put there."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from osr_bench.backbones import independence
from osr_bench.backbones.adapter import Adapter
from osr_bench.core.files import locked
from osr_bench.core.schema import Frozen
from osr_bench.dataset import Array, Part
from osr_bench.errors import OsrBenchError
from osr_bench.models.cached import WEIGHTS
from osr_bench.pipeline import outputs, probing
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.moments import CachedMoments
from osr_bench.planning.backbones import start_digest
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.entry import remove
from osr_bench.storage.writer import EntryWriter
from osr_bench.training import building, curve, tensor_files
from osr_bench.training.batches import network_input
from osr_bench.training.curve import Epoch
from osr_bench.training.inference import FrozenNetwork
from osr_bench.training.loop import Watch

CHECKPOINT = "checkpoint.json"


class About(Frozen):
    """The notes of a network's entry in the cache."""

    label: str
    digest: str  # of the network's file
    seconds: float
    hardware: dict[str, Any]
    shared: str | None = None  # the key of its outputs, if it is not trained here
    probe: dict[str, Any] = {}  # noqa: RUF012
    curve: tuple[Epoch, ...] = ()


class CachedNetwork:
    def __init__(self, context: JobContext, key: str, about: About, content: bytes) -> None:
        self.context, self.key, self.about, self.content = context, key, about, content
        self.folder = cache.network_folder(context.workspace.cache, key)

    @cached_property
    def frozen(self) -> FrozenNetwork:
        context, job = self.context, self.context.job
        network = building.frozen(
            context.new_method(), job.spec.recipe, self.content, context.hardware, job.design
        )
        if not job.spec.own_network:
            network.evidence = lambda: self.outputs(context.validation, "the validation set")
        network.moment_store = self.moments
        return network

    @cached_property
    def moments(self) -> CachedMoments:
        return CachedMoments(self.folder, self.about.digest, wanted=self.context.job.leaves_moments)

    def outputs(self, part: Part, name: str) -> dict[str, Array]:
        context = self.context
        if not self.about.shared:
            return outputs.of_trained(
                context, self.folder, self.about.digest, lambda: self.frozen, part, name
            )
        found = outputs.of_fixed(context, self.about.shared, lambda: self.frozen, part, name)
        if not context.job.spec.recipe.frozen:
            return found
        weight, bias = self._probe
        logits = found["embeddings"] @ weight.T
        return {"logits": np.add(logits, bias, out=logits), **found}

    @cached_property
    def _probe(self) -> tuple[Array, Array]:
        tensors = tensor_files.decode(self.content)
        return tensors["probe.weight"].numpy(), tensors["probe.bias"].numpy()


def trained_network(context: JobContext) -> CachedNetwork:
    key = context.job.network_key
    with locked(cache.network_folder(context.workspace.cache, key)):
        if not (network := cached_network(context, key)):
            return _train(context, key)
        _report(context, network.about.curve)
        return network


def cached_network(context: JobContext, key: str) -> CachedNetwork | None:
    if not (entry := CacheEntry.find(cache.weights_manifest(context.workspace.cache, key))):
        return None
    about = About.model_validate(entry.notes)
    return CachedNetwork(context, key, about, entry.file(WEIGHTS).read_bytes())


def _report(context: JobContext, epochs: Sequence[Epoch]) -> None:
    if epochs and (board := context.workspace.tensorboard):
        curve.to_tensorboard(context.job.board_folder(board), epochs)


def _train(context: JobContext, key: str) -> CachedNetwork:
    job, spec, recipe = context.job, context.job.spec, context.job.spec.recipe
    path = cache.weights_manifest(context.workspace.cache, key)
    name = spec.method if spec.own_network else "backbone"
    method, data = context.new_method(), context.data
    train, validation = (
        (data.rows(part), data.labels(part)) for part in (context.train, context.validation)
    )
    design, start_file = (None, None) if spec.own_network else (job.design, job.start_file)
    if start_file and start_digest(start_file) != recipe.weights:
        raise OsrBenchError(f"{start_file} changed after this run was planned. Run again.")
    shared, probe, seconds = None, dict[str, Any](), 0.0
    if job.backbone_key:
        backbone = trained_network(context.of_backbone())
        building.lend_backbone(method, job.design, backbone.content)
        seconds = backbone.about.seconds
    network = building.started(method, recipe, train[0], design, start_file)
    if design and isinstance(network, Adapter) and network.probe:
        shared = probing.encoder_key(network)
        probe, seconds = probing.fit_probe(context, network, shared)
    elif design and recipe.is_fixed:
        shared = outputs.key_of(recipe, network.state_dict(), design.order)
    if spec.own_network:
        few = train[0][np.linspace(0, len(train[0]) - 1, independence.SAMPLES).astype(int)]
        independence.check(network, network_input(few), f"The network of {name}")
    before_tuning = tensor_files.encode(network.state_dict()) if probe and recipe.epochs else None
    outliers = context.auxiliary if spec.own_network else None
    content, course = building.trained(
        method,
        recipe,
        train,
        context.hardware,
        network=network,
        watch=Watch(
            f"training {name}", path.parent / CHECKPOINT, validation, partial(_report, context)
        ),
        auxiliary=data.rows(outliers) if outliers else None,
    )
    if before_tuning:
        probe["fine_tuned_validation_accuracy"] = accuracy = round(course.curve[-1].accuracy, 6)
        probe["kept"] = "fine-tuned"
        if accuracy < probe["probe_validation_accuracy"]:
            content, probe["kept"] = before_tuning, "probe"
    seed = "" if shared and recipe.is_fixed else f", seed {spec.seed}"
    about = About(
        label=f"{name} ({recipe.network}) on {spec.dataset.name}{seed}",
        digest=hashlib.sha256(content).hexdigest(),
        seconds=seconds + course.seconds,
        hardware=context.hardware.describe() | {"compiled": course.compiled},
        shared=shared if recipe.is_fixed else None,
        probe=probe,
        curve=course.curve,
    )
    writer = EntryWriter(path)
    writer.add_bytes(WEIGHTS, content, ".safetensors")
    writer.finish(about.model_dump(mode="json"))
    remove(path.parent / CHECKPOINT)
    return CachedNetwork(context, key, about, content)
