"""Return a job's trained network: from the cache, or else trained now and stored there."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from osr_bench.backbones import independence
from osr_bench.backbones.adapter import Adapter
from osr_bench.core.files import locked
from osr_bench.dataset import Part
from osr_bench.errors import OsrBenchError
from osr_bench.method import Method
from osr_bench.pipeline import outputs, probing, text_tuning
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.network import CachedNetwork, NetworkNotes, cached_network, store_network
from osr_bench.planning.starting_weights import start_digest
from osr_bench.results.spec import Spec
from osr_bench.samples.rows import Rows
from osr_bench.storage import cache, encoders
from osr_bench.storage.entry import remove
from osr_bench.training import building, curve, tensor_files
from osr_bench.training.batches import network_input
from osr_bench.training.curve import Epoch
from osr_bench.training.loop import Course, Monitoring

CHECKPOINT = "checkpoint.json"


def trained_network(context: JobContext) -> CachedNetwork:
    """Return the job's network, and train it first if the cache does not hold it."""
    key = context.job.network_key
    with locked(cache.network_folder(context.workspace.cache, key)):
        network = cached_network(context, key)
        if context.job.trainer:
            return network or _adopt(context, key)
        if network is None:
            return _train(context, key)
        _report_curve(context, network.notes.curve)
        return network


def _adopt(context: JobContext, key: str) -> CachedNetwork:
    """Store the trainer's network under `key`, with its tensors named as in an adapter."""
    trained = trained_network(context.for_earlier_training())
    tensors = tensor_files.decode(trained.content)
    content = tensor_files.encode({f"model.{name}": tensor for name, tensor in tensors.items()})
    label = _label(context.job.spec, same_for_all_seeds=False)
    update = {"label": label, "digest": hashlib.sha256(content).hexdigest()}
    return store_network(context, key, trained.notes.model_copy(update=update), content)


@dataclass(frozen=True)
class _Start:
    """A network before its first training step, with notes on how it was prepared."""

    network: nn.Module
    seconds: float = 0.0  # spent on the probe, or on the backbone that the network starts from
    outputs_key: str | None = None  # of the outputs that the starting weights give
    probe_notes: dict[str, Any] = field(default_factory=dict)


def _train(context: JobContext, key: str) -> CachedNetwork:
    """Start the job's network, train it, and store it in the cache under `key`."""
    spec, recipe = context.job.spec, context.job.spec.recipe
    method = context.new_method()
    if spec.encoder:
        texts = context.data.rows(context.train)
        text_tuning.check_vocabulary(
            context.published_encoder.tokenizer, texts, spec.encoder.network
        )
    start_network = _start_own_network if spec.own_network else _start_backbone
    start = start_network(context, method, context.rows(context.train))
    before_tuning = None
    if start.probe_notes and recipe.epochs:
        before_tuning = tensor_files.encode(start.network.state_dict())

    checkpoint = cache.network_folder(context.workspace.cache, key) / CHECKPOINT
    tunes_encoder = context.job.backbone_is_encoder and recipe.epochs > 0
    if tunes_encoder:
        content, course = _tune_encoder(context, method, start.network, key, checkpoint)
    else:
        content, course = _run_epochs(context, method, start.network, context.rows, checkpoint)
    probe_notes = start.probe_notes
    if before_tuning:
        content, probe_notes = _keep_the_better(before_tuning, content, probe_notes, course)

    outputs_key = start.outputs_key if recipe.is_fixed else None
    notes = NetworkNotes(
        label=_label(spec, same_for_all_seeds=recipe.is_fixed and not spec.own_network),
        digest=hashlib.sha256(content).hexdigest(),
        seconds=start.seconds + course.seconds,
        compiling_seconds=course.compiling_seconds,
        hardware=context.hardware.describe() | {"compiled": course.compiled},
        shared=outputs_key,
        tuned_encoder=tunes_encoder and probe_notes["kept"] == "fine-tuned",
        probe=probe_notes,
        curve=course.curve,
    )
    network = store_network(context, key, notes, content)
    remove(checkpoint)
    return network


def _start_backbone(context: JobContext, method: Method, x: Rows) -> _Start:
    """Build the shared backbone, load its starting weights, and fit its probe if it has one."""
    design, start_file, recipe = context.job.design, context.job.start_file, context.job.spec.recipe
    if start_file and start_digest(start_file) != recipe.weights:
        raise OsrBenchError(f"{start_file} changed after this run was planned. Run again.")
    network = building.initial_network(method, recipe, x, design, start_file)
    if context.job.backbone_is_encoder:
        assert isinstance(network, Adapter)
        probe_notes, seconds = probing.fit_probe(
            context, network, lambda part, title: context.rows(part).whole()
        )
        return _Start(network, seconds, probe_notes=probe_notes)
    if design and isinstance(network, Adapter) and network.probe:
        outputs_key = probing.encoder_key(network)
        if recipe.is_zero_shot:
            return _Start(network, probing.set_zero_shot_head(context, network), outputs_key)
        embed = probing.embeddings_by(context, network, outputs_key)
        probe_notes, seconds = probing.fit_probe(context, network, embed)
        return _Start(network, seconds, outputs_key, probe_notes)
    if design and recipe.is_fixed:
        outputs_key = outputs.key_of(recipe, network.state_dict(), design.order)
        return _Start(network, outputs_key=outputs_key)
    return _Start(network)


def _start_own_network(context: JobContext, method: Method, x: Rows) -> _Start:
    """Build a method's own network, on the trained backbone if the method starts from that."""
    job, seconds = context.job, 0.0
    if job.backbone_key:
        backbone = trained_network(context.for_earlier_training())
        building.lend_backbone(method, job.design, backbone.content)
        seconds = backbone.notes.seconds
    network = building.initial_network(method, job.spec.recipe, x)
    few_samples = x[np.linspace(0, len(x) - 1, independence.SAMPLES).astype(int)]
    independence.check(network, network_input(few_samples), f"The network of {job.spec.method}")
    return _Start(network, seconds)


def _run_epochs(
    context: JobContext,
    method: Method,
    network: nn.Module,
    rows_of: Callable[[Part], Rows],
    checkpoint: Path,
) -> tuple[bytes, Course]:
    """Train a started network, and return its safetensors file and the course of its training."""
    spec = context.job.spec
    outliers = context.auxiliary if spec.own_network else None
    train, validation = (
        (rows_of(part), context.data.labels(part)) for part in (context.train, context.validation)
    )
    title = f"training {_network_name(spec)}"
    return building.train_network(
        method,
        spec.recipe,
        train,
        context.hardware,
        network=network,
        watch=Monitoring(title, checkpoint, validation, partial(_report_curve, context)),
        auxiliary=rows_of(outliers) if outliers else None,
    )


def _tune_encoder(
    context: JobContext, method: Method, head: nn.Module, key: str, checkpoint: Path
) -> tuple[bytes, Course]:
    """Train the text encoder with its probe, store the encoder, and return the probe's file."""
    published = context.published_encoder
    network = text_tuning.TokenClassifier(published.new_module(), head)

    def token_rows(part: Part) -> Rows:
        return text_tuning.token_rows(published.tokenizer, context.data.rows(part))

    _, course = _run_epochs(context, method, network, token_rows, checkpoint)
    weights = tensor_files.encode(network.encoder.state_dict())
    label = _label(context.job.spec, same_for_all_seeds=False)
    encoders.store(context.workspace.cache, key, weights, published.tokenizer.content, label)
    return tensor_files.encode(head.state_dict()), course


def _keep_the_better(
    probed: bytes, fine_tuned: bytes, probe_notes: dict[str, Any], course: Course
) -> tuple[bytes, dict[str, Any]]:
    """Return the network with the higher validation accuracy, and notes that say which it is."""
    accuracy = round(course.curve[-1].accuracy, 6)
    notes = probe_notes | {"fine_tuned_validation_accuracy": accuracy}
    if accuracy < probe_notes["probe_validation_accuracy"]:
        return probed, notes | {"kept": "probe"}
    return fine_tuned, notes | {"kept": "fine-tuned"}


def _network_name(spec: Spec) -> str:
    return spec.method if spec.own_network else "backbone"


def _label(spec: Spec, *, same_for_all_seeds: bool) -> str:
    label = f"{_network_name(spec)} ({spec.recipe.network}) on {spec.dataset.name}"
    return label if same_for_all_seeds else f"{label}, seed {spec.seed}"


def _report_curve(context: JobContext, epochs: Sequence[Epoch]) -> None:
    if epochs and (board := context.workspace.tensorboard):
        curve.to_tensorboard(context.job.tensorboard_folder(board), epochs)
