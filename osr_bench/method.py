"""The method contract. Import torch inside your methods, and planning a run stays instant."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from osr_bench.recipe import Recipe
from osr_bench.schema import Frozen

if TYPE_CHECKING:
    from torch import Tensor, nn

Array = NDArray[Any]
Preset = Literal["smoke", "fast", "paper"]


class Params(Frozen):
    """A method's parameters: subclass it with typed fields that have defaults."""


@dataclass(frozen=True)
class Task:
    """What a method may know about its run."""

    n_classes: int
    shape: tuple[int, ...]  # (height, width, channels) of images, or (features,)
    preset: Preset
    backbone: Recipe  # of the shared backbone; own networks can start from it
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class Inputs:
    """Samples, and what the method's network made of them. The arrays are read-only."""

    outputs: Mapping[str, Array]
    load: Callable[[], Array] = field(repr=False)
    y: Array = field(default_factory=lambda: np.empty(0, np.int64))  # labels; in `fit` only

    @property
    def x(self) -> Array:
        """uint8 images (n, height, width, channels) or float32 vectors (n, features)."""
        return self.load()

    @property
    def logits(self) -> Array:
        return self.outputs["logits"]

    @property
    def embeddings(self) -> Array:
        """The input of the network's last layer."""
        return self.outputs["embeddings"]


@dataclass(frozen=True)
class Prediction:
    """One entry per sample, none of which may depend on the other samples."""

    label: Array  # the best known class, 0 to n_classes - 1
    score: Array  # higher is more unknown
    reject: Array | None = None  # the rule of the method's own paper, if it has one


class Method(ABC):
    """A post-hoc method: it works on the outputs of the shared backbone."""

    version: ClassVar[int] = 1  # raise it whenever the numbers change
    Params: ClassVar[type[Params]] = Params
    images_only: ClassVar[bool] = False
    params: Any

    def __init__(self, params: Any, task: Task, network: Callable[[], nn.Module] | None = None):
        self.params, self.task, self._network = params, task, network

    @property
    def network(self) -> nn.Module:
        """The trained network, frozen, on `task.device`. It maps a batch to a dict of outputs."""
        if self._network is None:
            raise RuntimeError("The network exists in `fit` and `predict` only.")
        return self._network()

    def layer_statistics(self, x: Array, reduce: Callable[[list[Tensor]], Tensor]) -> Array:
        """A row per sample of `x`: what `reduce` makes of a batch's inner layers, first to last."""
        network: Any = self.network
        return np.asarray(network.layer_statistics(x, reduce))

    def fit(self, train: Inputs, validation: Inputs) -> None:  # noqa: B027
        """Learn from known classes, and keep the result in attributes."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> Prediction: ...

    def save(self) -> dict[str, Array]:
        """The fitted state: by default every public attribute, each an array or a number."""
        own = {"params", "task"}
        return {k: v for k, v in vars(self).items() if k not in own and not k.startswith("_")}

    def load(self, state: Mapping[str, Array]) -> None:
        """Undo `save`, on a new instance."""
        for name, value in state.items():
            setattr(self, name, value.item() if value.ndim == 0 else value)


class NetworkMethod(Method):
    """A method with its own network, which the harness trains before it calls `fit`.

    The network takes float images (n, channels, height, width) in [0, 1], or vectors. In
    evaluation mode it returns a dict of per-sample tensors, "logits" among them.
    """

    detector_params: ClassVar[tuple[str, ...]] = ()  # those that play no part in training

    def recipe(self) -> Recipe:
        return self.task.backbone

    @abstractmethod
    def build(self, recipe: Recipe) -> nn.Module: ...

    @abstractmethod
    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        """The mean loss of a batch. `progress` is a scalar that rises from 0 to 1."""
