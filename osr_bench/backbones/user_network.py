"""A user's own network: a class or function that makes a module, or the module itself."""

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

_CLASS_COUNT = ("num_classes", "n_classes")


class UserNetwork(Backbone):
    def __init__(self, made: Any) -> None:
        super().__init__()
        if not callable(made):
            raise UsageError(
                f"A backbone is a module, or a class or function that makes one, and not a "
                f"{type(made).__name__}. Weights go in --checkpoint."
            )
        self.made = made
        self.is_module = not inspect.isclass(made) and hasattr(made, "state_dict")

    def preprocessing(self) -> Preprocessing:
        """One of timm's modules carries its own."""
        config = getattr(self.made, "pretrained_cfg", None) if self.is_module else None
        return timm_models.preprocessing_of(config) if config else Preprocessing()

    def published(self) -> Published:
        return Published()

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from torch import nn, no_grad

        if self.is_module:
            with no_grad():  # or TorchScript's copy would hang on the original's gradients
                module = copy.deepcopy(_unwrapped(self.made)).cpu()
            for weight in module.parameters():  # it may have been frozen for inference
                weight.requires_grad_(weight.is_floating_point())
        else:
            wanted = inspect.signature(self.made).parameters
            module = self.made(**{name: task.n_classes for name in _CLASS_COUNT if name in wanted})
        if not isinstance(module, nn.Module):
            raise UsageError(f"The backbone must be a torch module, not a {type(module).__name__}.")
        return _unwrapped(module)

    def layers(self, module: nn.Module) -> Mapping[str, int | None]:
        return timm_models.listed_layers(module)


def _unwrapped(module: Any) -> nn.Module:
    """Without the shells of `torch.compile` and of training on several GPUs."""
    from torch import nn

    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    inner: nn.Module = getattr(module, "_orig_mod", module)
    return inner if inner is module else _unwrapped(inner)
