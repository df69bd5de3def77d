"""The backbone contract. Import torch inside your methods, and planning a run stays instant."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from osr_bench.errors import UsageError
from osr_bench.method import Task
from osr_bench.recipe import Interpolation

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class Preprocessing:
    """What a network expects of its images. The harness does it, and the record names it.

    Attributes:
        size: The side of its square input, if it has one.
        fixed: Whether a built network takes no other size.
        crop: An image is scaled to `size / crop`, and its centre is cut out.
        stretch: Scale both sides to that length, and not the shorter one alone.
        interpolation: How an image is scaled.
        mean: Subtracted from each channel, whose values lie in [0, 1].
        std: Divides each channel.
    """

    size: int | None = None
    fixed: bool = False
    crop: float = 1.0
    stretch: bool = False
    interpolation: Interpolation = "bilinear"
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


@dataclass(frozen=True)
class Published:
    """The weights that `--pretrained` starts from.

    Attributes:
        path: Their file, or a folder of safetensors files. None if `build` itself loads them.
        n_classes: The number of classes that their head was trained on, or 0 if they have none.
        classes: The names of those classes, in the order of the logits, if they are known.
    """

    path: Path | None = None
    n_classes: int = 0
    classes: tuple[str, ...] = ()


class Backbone(ABC):
    """A closed-set classifier, or a family of them. It turns samples into logits and embeddings.

    Attributes:
        version: Raise it when a library or a data file changes the numbers.
        channels_last: Whether its modules can run in the faster channels-last layout.
        name: What follows the colon in `--backbone FAMILY:NAME`, or "".
        offline: Whether downloads are forbidden.
    """

    version: ClassVar[int] = 1
    channels_last: ClassVar[bool] = False

    def __init__(self, name: str = "", *, offline: bool = False) -> None:
        self.name, self.offline = name, offline

    def preprocessing(self) -> Preprocessing:
        """By default, images keep their size and have values in [0, 1]."""
        return Preprocessing()

    def published(self) -> Published:
        """Find the pretrained weights, and download them if need be."""
        raise UsageError("This backbone has no pretrained weights. Give yours with --checkpoint.")

    def config(self) -> dict[str, Any]:
        """Plain data that `build` needs beside the name. An exported model keeps it."""
        return {}

    @abstractmethod
    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        """Return a module that maps a preprocessed batch to its logits.

        It may instead return a dict of "logits" and "embeddings".

        Args:
            task: The number of classes and the samples' shape. `task.backbone` is the recipe.
            config: The result of `config`.
            weights: The path that `published` gave, if they are to be loaded. A head for other
                classes is made anew.
        """

    def head(self, module: nn.Module) -> Sequence[str]:
        """Name the submodule that makes the logits, or those whose outputs are averaged.

        Its input is the embedding. By default the harness finds it by following one batch.

        Args:
            module: What `build` returned.
        """
        return ()

    def layers(self, module: nn.Module) -> Mapping[str, int | None]:
        """Name the inner layers, first to last, each with its output's channel axis: 1 or -1.

        By default they are the module's stages. An axis of None is read from what the layer does.

        Args:
            module: What `build` returned.
        """
        return {}

    def translate(self, state: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
        """Rename a checkpoint's tensors, if other code names this network's parts differently.

        Args:
            state: The tensors, without any prefix that they share.
            module: What `build` returned.
        """
        return state
