"""The built-in networks, as backbones."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from osr_bench.backbone import Backbone, Published
from osr_bench.errors import UsageError
from osr_bench.method import Task

if TYPE_CHECKING:
    from torch import Tensor, nn

# The names in OpenOOD's ResNet18_32x32, and in most CIFAR code, with ours.
_USUAL_NAMES = {
    r"^conv1\.": "encoder.stem.1.",
    r"^bn1\.": "encoder.stem.2.",
    r"^(fc|linear)\.": "head.",
    r"\.shortcut\.": ".downsample.",
} | {rf"^layer{stage + 1}\.": f"encoder.stages.{stage}." for stage in range(4)}


class BuiltIn(Backbone):
    channels_last: ClassVar[bool] = True

    def __init__(self, name: str = "", *, offline: bool = False) -> None:
        if name:
            raise UsageError(f"A built-in backbone takes no name, such as {name!r}, after its own.")
        super().__init__(offline=offline)

    def published(self) -> Published:
        raise UsageError(
            "The built-in networks have no pretrained weights. Add `--backbone timm:NAME`, "
            "`torchvision:NAME` or `hf:REPOSITORY`."
        )

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from torch import nn

        from osr_bench.layers import Standardise
        from osr_bench.networks import Classifier

        recipe = task.backbone
        side = recipe.input_size if task.kind.is_image else None
        shape = (side, side, task.shape[2]) if side else task.shape
        network = Classifier(recipe, shape, task.n_classes)
        if recipe.mean or recipe.std:  # the user's replace the measured ones
            for name, layer in list(network.named_modules()):
                if isinstance(layer, Standardise):
                    network.set_submodule(name, nn.Identity())
        return network

    def head(self, module: nn.Module) -> Sequence[str]:
        return ["head"]

    def layers(self, module: nn.Module) -> Mapping[str, int | None]:
        from osr_bench.networks import inner_layers

        inner = inner_layers(module)
        return {name: 1 for name, layer in module.named_modules() if layer in inner}


class ResNet18(BuiltIn):
    def translate(self, state: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
        """Such a checkpoint has no normalisation, so the training set's stays."""
        if "conv1.weight" not in state:
            return state
        renamed = {k: t for k, t in module.state_dict().items() if k.startswith("encoder.stem.0.")}
        for name, tensor in state.items():
            for theirs, ours in _USUAL_NAMES.items():
                name = re.sub(theirs, ours, name)
            renamed[name] = tensor
        return renamed
