"""Turn a user's network into a backbone."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.backbones import timm_models
from osr_bench.errors import UsageError
from osr_bench.method import Task

if TYPE_CHECKING:
    from torch import nn

_CLASS_COUNT_PARAMETERS = ("num_classes", "n_classes")


class UserNetwork(Backbone):
    """This backbone wraps a user's module, or a class or function that makes a module."""

    def __init__(self, definition: Any) -> None:
        super().__init__()
        if not callable(definition):
            raise UsageError(
                f"A backbone is a module, or a class or function that makes one, and not a "
                f"{type(definition).__name__}. Weights go in --checkpoint."
            )
        self.definition = definition
        self.is_module = not inspect.isclass(definition) and hasattr(definition, "state_dict")

    def preprocessing(self) -> Preprocessing:
        """Return the preprocessing that a module of timm carries, or else the default."""
        config = getattr(self.definition, "pretrained_cfg", None) if self.is_module else None
        return timm_models.preprocessing_of(config) if config else Preprocessing()

    def published(self) -> Published:
        return Published()

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from torch import nn, no_grad

        if self.is_module:
            with no_grad():  # Otherwise a TorchScript copy stays tied to the original's gradients.
                module = copy.deepcopy(_unwrapped(self.definition)).cpu()
            for weight in module.parameters():  # The module may have been frozen for inference.
                weight.requires_grad_(weight.is_floating_point())
        else:
            parameters = inspect.signature(self.definition).parameters
            names = [name for name in _CLASS_COUNT_PARAMETERS if name in parameters]
            module = self.definition(**dict.fromkeys(names, task.n_classes))
        if not isinstance(module, nn.Module):
            raise UsageError(f"The backbone must be a torch module, not a {type(module).__name__}.")
        return _unwrapped(module)

    def layers(self, module: nn.Module) -> Mapping[str, int | None]:
        return timm_models.listed_layers(module)


def _unwrapped(module: Any) -> nn.Module:
    """Return a module without the wrappers of `torch.compile` and of training on several GPUs."""
    from torch import nn

    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    inner: nn.Module = getattr(module, "_orig_mod", module)
    return inner if inner is module else _unwrapped(inner)
