"""The method contract. Import torch inside your methods, and planning a run stays instant."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from osr_bench.recipe import Recipe
from osr_bench.rows import Rows
from osr_bench.schema import Frozen

if TYPE_CHECKING:
    from torch import Tensor, nn

Array = NDArray[Any]
Preset = Literal["smoke", "fast", "paper"]


class Params(Frozen):
    """A method's parameters: subclass it with typed fields that have defaults."""


@dataclass(frozen=True)
class Task:
    """What a method may know about its run.

    Attributes:
        n_classes: The number of known classes.
        shape: That of one sample: (height, width, channels) or (features,).
        preset: The training budget.
        backbone: The shared backbone's recipe. A method's own recipe can start from it.
        seed: Seed your own random generators with it.
        device: The torch device of the run.
    """

    n_classes: int
    shape: tuple[int, ...]
    preset: Preset
    backbone: Recipe
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class Inputs:
    """Samples, and what the method's network made of them. The arrays are read-only.

    Attributes:
        outputs: The network's outputs by name, each with a row per sample.
        load: Reads the samples themselves. Use `x`.
        y: The class of each sample in `fit`, and empty in `predict`.
        stream: Gives the samples unread. Use `rows`.
    """

    outputs: Mapping[str, Array]
    load: Callable[[], Array] = field(repr=False)
    y: Array = field(default_factory=lambda: np.empty(0, np.int64))
    stream: Callable[[], Rows] | None = field(default=None, repr=False)

    @property
    def x(self) -> Array:
        """uint8 images (n, height, width, channels) or float32 vectors (n, features)."""
        return self.load()

    @property
    def rows(self) -> Rows:
        """The same samples, of which only those that you index are read."""
        return self.stream() if self.stream else Rows.of(self.x)

    @property
    def logits(self) -> Array:
        return self.outputs["logits"]

    @property
    def embeddings(self) -> Array:
        """The input of the network's last layer."""
        if "embeddings" not in self.outputs:
            raise KeyError("The method reads embeddings, and this network gives none.")
        return self.outputs["embeddings"]


@dataclass(frozen=True)
class Prediction:
    """One entry per sample, none of which may depend on the other samples.

    Attributes:
        label: The best known class, from 0 to `n_classes` − 1.
        score: Higher is more unknown.
        reject: True for the unknowns, by the rule of the method's own paper if it has one.
    """

    label: Array
    score: Array
    reject: Array | None = None


class Method(ABC):
    """A post-hoc method: it works on the outputs of the shared backbone.

    Attributes:
        version: Raise it whenever the numbers change.
        compatible_versions: Earlier versions with the same defaults, whose fitted models it
            still loads and evaluates as they did.
        Params: The class of its parameters. `params` holds this run's values.
        images_only: If true, a run on vectors is refused before any training.
        needs: What it reads beside the logits: any of "embeddings", "head", "layers" and "samples".
            A backbone that lacks one is refused before any training.
        later_params: Parameters added since records were made. They stay out of a run's key while
            they have their default, so those records still count.
        task: What it may know about its run.
    """

    version: ClassVar[int] = 1
    compatible_versions: ClassVar[tuple[int, ...]] = ()
    Params: ClassVar[type[Params]] = Params
    images_only: ClassVar[bool] = False
    later_params: ClassVar[tuple[str, ...]] = ()
    needs: tuple[str, ...] = ()
    params: Any

    def __init__(self, params: Any, task: Task, network: Callable[[], nn.Module] | None = None):
        self.params, self.task, self._network = params, task, network

    @property
    def network(self) -> nn.Module:
        """The trained network, frozen, on `task.device`. It maps a batch to a dict of outputs."""
        if self._network is None:
            raise RuntimeError("The network exists in `fit` and `predict` only.")
        return self._network()

    def layer_statistics(self, x: Array | Rows, reduce: Callable[[list[Tensor]], Tensor]) -> Array:
        """Summarise what happens inside the network, a batch at a time.

        Args:
            x: Samples, as `Inputs.x` or `Inputs.rows` gives them.
            reduce: Makes a row per sample from the outputs of the inner layers, first to last.

        Returns:
            Those rows, for all of `x`.
        """
        network: Any = self.network
        return np.asarray(network.layer_statistics(x, reduce))

    def fit(self, train: Inputs, validation: Inputs) -> None:  # noqa: B027
        """Learn from known classes, and keep the result in attributes.

        Args:
            train: The labelled samples that the network was trained on.
            validation: Labelled samples that it was not trained on.
        """

    @abstractmethod
    def predict(self, inputs: Inputs) -> Prediction:
        """Label and score samples.

        Args:
            inputs: Known or unknown samples, without labels.
        """

    def save(self) -> dict[str, Array]:
        """The fitted state: by default every public attribute, each an array or a number."""
        own = {"params", "task", "needs"}
        return {k: v for k, v in vars(self).items() if k not in own and not k.startswith("_")}

    def load(self, state: Mapping[str, Array]) -> None:
        """Undo `save`, on a new instance.

        Args:
            state: What `save` returned, with each value as an array.
        """
        for name, value in state.items():
            setattr(self, name, value.item() if value.ndim == 0 else value)


class NetworkMethod(Method):
    """A method with its own network, which the harness trains before it calls `fit`.

    The network takes float images (n, channels, height, width) in [0, 1], or vectors. In
    evaluation mode it returns a dict of per-sample tensors, "logits" among them.

    Attributes:
        detector_params: Parameters that play no part in training. A grid over them trains once.
    """

    detector_params: ClassVar[tuple[str, ...]] = ()

    def recipe(self) -> Recipe:
        """How the network is trained: by default, as the shared backbone is."""
        return self.task.backbone

    @abstractmethod
    def build(self, recipe: Recipe) -> nn.Module:
        """Return the untrained network.

        Args:
            recipe: The result of `recipe`, with the user's changes.
        """

    @abstractmethod
    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        """Return the mean loss of a batch.

        Args:
            network: What `build` returned, in training mode.
            x: The augmented samples.
            y: Their classes.
            progress: A scalar that rises from 0 to 1 over the training.
        """
