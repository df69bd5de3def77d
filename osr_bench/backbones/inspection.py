"""Build a backbone once while a run is planned, so that its faults show before any training."""

import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

from osr_bench.backbones import classifiers, sanity
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.design import Anatomy, Design
from osr_bench.backbones.placement import on_cpu
from osr_bench.backbones.sources import BackboneSource
from osr_bench.backbones.tracing import Trace
from osr_bench.core.user_code import held_objects
from osr_bench.errors import OsrBenchError, UsageError, choose
from osr_bench.method import Task

_AXES = {"": None, "first": 1, "last": -1}
_DEVICE_ERROR = re.compile(r"\bCUDA\b|cuda:\d|torch\.cuda|NVIDIA driver|same device")


def inspect(
    source: BackboneSource, task: Task, design: Design, start_file: Path | None
) -> tuple[Anatomy, str]:
    """Return the backbone's anatomy, and a note on any choice that was made in its checkpoint."""
    recipe, backbone = task.backbone, source.backbone
    checkpoint = start_file if classifiers.is_checkpoint(task, start_file) else None
    with _running_backbone_code(source, task):
        module = backbone.build(task, design.config, None if checkpoint else start_file)
        x = torch.rand(2, *task.kind.network_shape(task.shape))
        bare_adapter = Adapter(module, task, Anatomy(), channels_last=backbone.channels_last)
        trace = Trace(module, bare_adapter.prepared(x), task.kind)
        users_layers = dict(_parse_layer(text) for text in recipe.layers)
        anatomy = trace.anatomy(
            recipe.head or backbone.head(module),
            users_layers or backbone.layers(module),
            probed=recipe.probed,
        )
    if unusable := [name for name in users_layers if name not in anatomy.layers]:
        raise UsageError(
            f"The layer {unusable[0]!r} must run once, and give maps or tokens. If its channel "
            f"axis is in doubt, write {unusable[0]}:first or {unusable[0]}:last."
        )
    if task.kind.has_samples and not recipe.probed:
        sanity.refuse_probabilities(trace.outputs["logits"].numpy())
    if not checkpoint:
        return anatomy, ""
    design = design.model_copy(update={"anatomy": anatomy})
    network = classifiers.adapted(backbone, module, task, design)
    return anatomy, classifiers.load_checkpoint(network, design, checkpoint)


def trained_weights_digest(source: BackboneSource, task: Task) -> tuple[str, bool]:
    """Return the digest of a module's weights, and whether all of the weights are trained.

    This function serves user code that makes a module which is already trained. A tensor counts as
    untrained if it changes with the seed.
    """

    def built(seed: int) -> nn.Module:
        with _running_backbone_code(source, task, seed):
            return on_cpu(source.backbone.build(task, source.config, None))

    first = built(0)
    digest = held_objects.digest(first.state_dict())
    if source.is_trained:
        return digest, True
    pairs = zip(first.parameters(), built(1).parameters(), strict=True)
    trained = [torch.equal(a, b) and bool(a.any()) for a, b in pairs if a.ndim > 1]
    if not any(trained):
        raise UsageError(
            f"{source.name} makes a module with random weights, so --pretrained does not apply. "
            "Give its weights with --checkpoint."
        )
    return digest, all(trained)


def _parse_layer(text: str) -> tuple[str, int | None]:
    """Return the name and the channel axis in NAME, NAME:first or NAME:last."""
    name, _, axis = text.partition(":")
    return name, _AXES[choose("channel axis", axis, _AXES)]


@contextmanager
def _running_backbone_code(source: BackboneSource, task: Task, seed: int = 0) -> Iterator[None]:
    """Seed the backbone's code, and turn its errors into a `UsageError` that names the backbone.

    The caller's random numbers are left alone.
    """
    side = task.backbone.input_size
    shape = (side, side, task.shape[2]) if side else task.shape
    try:
        with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(seed)
            yield
    except OsrBenchError:
        raise
    except Exception as error:
        if _DEVICE_ERROR.search(str(error)):
            raise UsageError(
                f"The backbone {source.name} chooses a device of its own: {error}"
                f"{_users_line(error)}. osr-bench builds a network on the CPU and then moves it. "
                'Leave out `.cuda()` and `.to(...)`, load files with `map_location="cpu"`, and '
                "keep fixed tensors with `register_buffer`."
            ) from error
        message = (
            f"The backbone {source.name} cannot be built for, or run on, samples of shape "
            f"{'×'.join(map(str, shape))}: {type(error).__name__}: {error}{_users_line(error)}"
        )
        if task.kind.is_image:
            message += ". `--set backbone.input_size=N` chooses the size."
        raise UsageError(message) from error


def _users_line(error: Exception) -> str:
    """Return " (FILE, line N)" for the user's code that raised an error, or "" for our code."""
    frames = traceback.extract_tb(error.__traceback__)
    outside_libraries = [frame for frame in frames if "site-packages" not in frame.filename]
    innermost = (outside_libraries or frames)[-1]
    if Path(innermost.filename).is_relative_to(Path(__file__).parent):
        return ""
    return f" ({innermost.filename}, line {innermost.lineno})"
