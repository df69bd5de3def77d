"""This module offers the networks of `osr_bench.networks` as backbones."""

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

# These patterns turn the tensor names of OpenOOD's ResNet18_32x32, and of most CIFAR code, into
# the names of the built-in ResNet-18.
_CIFAR_NAMES = {
    r"^conv1\.": "encoder.stem.1.",
    r"^bn1\.": "encoder.stem.2.",
    r"^(fc|linear)\.": "head.",
    r"\.shortcut\.": ".downsample.",
} | {rf"^layer{stage + 1}\.": f"encoder.stages.{stage}." for stage in range(4)}


class BuiltIn(Backbone):
    """This backbone builds the built-in network that the recipe names."""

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
        shape = task.shape
        if task.kind.is_image and recipe.input_size:
            shape = (recipe.input_size, recipe.input_size, task.shape[2])
        network = Classifier(recipe, shape, task.n_classes)
        if recipe.mean or recipe.std:  # The user's values replace the measured statistics.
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
    """The built-in ResNet-18 also loads the checkpoints of most CIFAR code."""

    def translate(self, state: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
        """Give the tensors of a CIFAR checkpoint the names of the built-in network.

        Such a checkpoint holds no normalisation, so the network keeps the training set's.
        """
        if "conv1.weight" not in state:
            return state
        renamed = {
            name: tensor
            for name, tensor in module.state_dict().items()
            if name.startswith("encoder.stem.0.")  # This layer holds the normalisation.
        }
        for name, tensor in state.items():
            for pattern, replacement in _CIFAR_NAMES.items():
                name = re.sub(pattern, replacement, name)
            renamed[name] = tensor
        return renamed
