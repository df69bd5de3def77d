"""Build the shared closed-set classifier, and give it its starting weights."""

from collections.abc import Sequence
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.backbone import Backbone
from osr_bench.backbones import checkpoints, sources
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.design import Anatomy, Design
from osr_bench.method import Task


def build(task: Task, design: Design | None = None, start_file: Path | None = None) -> Adapter:
    """Build the backbone, with any published weights in `start_file`.

    A checkpoint in `start_file` is left for `load_checkpoint`. Without a design, the recipe's
    `network` names the backbone.
    """
    design = design or Design(origin=task.backbone.network)
    published = None if is_checkpoint(task, start_file) else start_file
    backbone = sources.find(design.origin).backbone
    return adapted(backbone, backbone.build(task, design.config, published), task, design)


def adapted(backbone: Backbone, module: nn.Module, task: Task, design: Design) -> Adapter:
    """Wrap a module in its adapter. If the design has no anatomy, the backbone names the parts."""
    anatomy = design.anatomy
    if anatomy is None:
        layers = {name: axis or 1 for name, axis in backbone.layers(module).items()}
        anatomy = Anatomy(heads=tuple(backbone.head(module)), linear=True, layers=layers)
    return Adapter(module, task, anatomy, order=design.order, channels_last=backbone.channels_last)


def is_checkpoint(task: Task, start_file: Path | None) -> bool:
    """Return whether `start_file` is the user's checkpoint, which `load_checkpoint` loads.

    The backbone itself loads any other file: published weights, or the head of given outputs.
    """
    return bool(start_file) and not task.backbone.pretrained and task.kind.has_samples


def load_checkpoint(network: Adapter, design: Design, path: Path) -> str:
    """Load a checkpoint, and return a note on any choice that was made in it.

    A head that will be replaced need not fit.
    """
    recipe, module = network.recipe, network.model
    spare: Sequence[str] = network.anatomy.heads if recipe.frozen or recipe.epochs else ()
    if checkpoint_target := getattr(module, "checkpoint_target", None):
        # The checkpoint holds one child of the module, so its names lack their first part.
        module = checkpoint_target()
        spare = [name.partition(".")[2] for name in spare]
    translate = sources.find(design.origin).backbone.translate
    return checkpoints.load(module, path, translate, entry=recipe.entry, spare=spare)


def loss(network: nn.Module, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
    return F.cross_entropy(network(x)["logits"], y)
