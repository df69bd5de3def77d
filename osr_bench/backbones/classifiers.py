"""Build the shared closed-set classifier, and give it its starting weights."""

from collections.abc import Sequence
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.backbone import Backbone
from osr_bench.backbones import checkpoints, sources
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.design import GIVEN, Design
from osr_bench.backbones.timm_release import TimmClassifier
from osr_bench.method import Task


def build(task: Task, design: Design | None = None, start_file: Path | None = None) -> nn.Module:
    """With any published weights in `start_file`. A checkpoint is for `load_checkpoint`.

    A built-in network that is trained from scratch needs no design, and no adapter.
    """
    recipe = task.backbone
    published = None if is_checkpoint(task, start_file) else start_file
    if design:
        backbone = sources.find(design.origin).backbone
        return adapted(backbone, backbone.build(task, design.config, published), task, design)
    if recipe.network.startswith("timm:"):
        return TimmClassifier(task, published)
    return sources.find(recipe.network).backbone.build(task, {}, None)


def adapted(backbone: Backbone, module: nn.Module, task: Task, design: Design) -> Adapter:
    return Adapter(
        module,
        task.backbone,
        design.anatomy,
        task.n_classes,
        order=design.order,
        channels_last=backbone.channels_last,
    )


def is_checkpoint(task: Task, start_file: Path | None) -> bool:
    return bool(start_file) and not task.backbone.pretrained and task.backbone.network != GIVEN


def load_checkpoint(network: nn.Module, task: Task, design: Design | None, path: Path) -> str:
    """Returns a note on any choice that was made. A head that will be replaced need not fit."""
    recipe = task.backbone
    module = network.model if isinstance(network, Adapter | TimmClassifier) else network
    spare: Sequence[str] = design.anatomy.heads if design else checkpoints.last_part(module)
    if inner := getattr(module, "checkpoint_target", None):
        module, spare = inner(), [name.partition(".")[2] for name in spare]
    source = sources.find(design.origin if design else recipe.network)
    replaced = recipe.frozen or recipe.epochs > 0
    return checkpoints.load(
        module, path, source.backbone.translate, entry=recipe.entry, spare=spare if replaced else ()
    )


def loss(network: nn.Module, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
    return F.cross_entropy(network(x)["logits"], y)
