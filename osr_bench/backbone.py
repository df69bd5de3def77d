"""The contract that a backbone plugin implements.

Subclass `Backbone`. Import torch inside your class's functions, so that planning a run stays
instant.
"""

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
    """The preparation that a network expects of its images.

    The harness prepares the images in this way, and the record of a run says so.

    Attributes:
        size: The side of the network's square input, if the network expects a certain size.
        fixed: Whether the network, once it is built, takes no other size.
        crop: The share of the side that is kept. An image is scaled to `size / crop`, and its
            centre is cut out.
        stretch: Whether both sides are scaled to `size / crop`, and not only the shorter side.
        interpolation: The filter with which an image is scaled.
        mean: The value that is subtracted from each channel, whose pixels lie in [0, 1].
        std: The value that each channel is divided by afterwards.
        unmatched_scaling: Why these steps do not scale an image as the network's publisher does,
            if they do not. A trained network then runs only at a size that the user chooses.
        unmatched_normalisation: Why `mean` and `std` are not the publisher's normalisation, if they
            are not. A trained network then runs only with a normalisation that the user chooses.
    """

    size: int | None = None
    fixed: bool = False
    crop: float = 1.0
    stretch: bool = False
    interpolation: Interpolation = "bilinear"
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    unmatched_scaling: str = ""
    unmatched_normalisation: str = ""


@dataclass(frozen=True)
class Published:
    """The published weights that `--pretrained` starts from.

    Attributes:
        path: The file of the weights, or a folder of them as transformers saves it. Leave it None
            if `build` loads the weights itself.
        n_classes: The number of classes that the weights' head was trained on, or 0 if there is no
            head.
        classes: The names of those classes, in the order of the logits, if the names are known.
    """

    path: Path | None = None
    n_classes: int = 0
    classes: tuple[str, ...] = ()


class Backbone(ABC):
    """The base class of closed-set classifiers, which turn samples into logits and embeddings.

    A subclass describes one network or a whole family of networks. It must define `build`.

    Attributes:
        version: The backbone's version. Raise it when a library or a data file changes the numbers.
        channels_last: Whether the network can run in the faster channels-last memory layout.
        name: The text after the colon in `--backbone FAMILY:NAME`, or "" if there is none.
        offline: Whether downloads are forbidden.
    """

    version: ClassVar[int] = 1
    channels_last: ClassVar[bool] = False

    def __init__(self, name: str = "", *, offline: bool = False) -> None:
        self.name = name
        self.offline = offline

    def preprocessing(self) -> Preprocessing:
        """Return how images must be prepared. By default they keep their size and lie in [0, 1]."""
        return Preprocessing()

    def published(self) -> Published:
        """Return the pretrained weights, and download them first if need be."""
        raise UsageError("This backbone has no pretrained weights. Give yours with --checkpoint.")

    def config(self) -> dict[str, Any]:
        """Return the plain data that `build` needs beside `name`. An exported model stores it."""
        return {}

    @abstractmethod
    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        """Return a module that maps a preprocessed batch to its logits.

        The module may instead return a dict of "logits" and "embeddings".

        Args:
            task: The run's task, with the number of classes and the shape of a sample.
                `task.backbone` is the recipe.
            config: The result of `self.config()`.
            weights: The path that `published` gave, if those weights are to be loaded. If their
                head was trained on other classes, make a new head.
        """

    def head(self, module: nn.Module) -> Sequence[str]:
        """Return the name of the submodule that makes the logits.

        The input of that submodule is the embedding. Return several names if the logits are the
        mean of several submodules' outputs. By default, the harness finds the head by following one
        batch through the network.

        Args:
            module: The result of `build`.
        """
        return ()

    def layers(self, module: nn.Module) -> Mapping[str, int | None]:
        """Return the names of the inner layers, first to last, each with its channel axis.

        The channel axis of a layer's output is 1 or -1. With None, the harness infers the axis from
        what the layer does. By default, the inner layers are the module's stages.

        Args:
            module: The result of `build`.
        """
        return {}

    def translate(self, state: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
        """Return a checkpoint's tensors under the names that `module` uses.

        Override this function if other code, whose checkpoints should load, names the network's
        parts differently.

        Args:
            state: The checkpoint's tensors by name, without any prefix that all the names share.
            module: The result of `build`.
        """
        return state
