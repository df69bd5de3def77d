"""`--backbone method:NAME` takes the network that a `NetworkMethod` trains."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from osr_bench.backbone import Backbone
from osr_bench.backbones.design import TrainerSpec
from osr_bench.core.registry import Plugin
from osr_bench.errors import UsageError
from osr_bench.method import Method, NetworkMethod, Task

if TYPE_CHECKING:
    from torch import nn

PREFIX = "method:"


class MethodNetwork(Backbone):
    """This backbone builds a method's untrained network. Its configuration is a `TrainerSpec`."""

    channels_last: ClassVar[bool] = True

    def __init__(self, plugin: Plugin[Method]) -> None:
        if not issubclass(plugin.cls, NetworkMethod):
            raise UsageError(
                f"{plugin.name} is post-hoc and trains no network, so it cannot be a backbone. "
                f"Name a method that does, as in `--backbone {PREFIX}logitnorm`."
            )
        super().__init__(plugin.name)
        self.plugin, self.cls = plugin, plugin.cls

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from osr_bench.backbones import classifiers

        cls, trainer = self.cls, TrainerSpec.model_validate(config)
        if trainer.version not in (cls.version, *cls.compatible_versions):
            raise UsageError(f"{self.name} has changed since this model was fitted. Run it again.")
        own_task = replace(task, backbone=trainer.backbone_recipe)
        method = cls(cls.Params.model_validate(trainer.params), own_task)
        method._lent_backbone = lambda: classifiers.build(own_task)
        return method.build(trainer.recipe)

    def layers(self, module: nn.Module) -> Mapping[str, int | None]:
        """Return the same inner layers as a built-in backbone has, if the network has those."""
        from osr_bench.networks import Encoder, inner_layers

        encoder = next((part for part in module.modules() if isinstance(part, Encoder)), None)
        inner = inner_layers(encoder) if encoder else []
        return {name: 1 for name, layer in module.named_modules() if layer in inner}
