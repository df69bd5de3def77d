"""The method contract. Import torch inside your methods, and planning a run stays instant."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from osr_bench.core.schema import Frozen
from osr_bench.recipe import Recipe
from osr_bench.samples import BY_SHAPE, settled_kind
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

    from osr_bench.dataset import Known

Array = NDArray[Any]
Preset = Literal["smoke", "fast", "strong", "paper"]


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
        kind: The kind of the samples. Its `name` is "images", "vectors" or "outputs".
    """

    n_classes: int
    shape: tuple[int, ...]
    preset: Preset
    backbone: Recipe
    seed: int = 0
    device: str = "cpu"
    kind: SampleKind = BY_SHAPE

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", settled_kind(self.shape, self.kind))

    @classmethod
    def of(cls, known: Known, preset: Preset, backbone: Recipe) -> Task:
        """Return the task of a data set's known classes, with seed 0 on the CPU."""
        return cls(len(known.classes), known.shape, preset, backbone, kind=known.kind)


@dataclass(frozen=True)
class Inputs:
    """Samples, and what the method's network made of them. The arrays are read-only.

    Attributes:
        outputs: The network's outputs by name, each with a row per sample.
        load: Reads the samples themselves. Use `x`.
        y: The class of each sample in `fit`, and empty in `predict`.
        stream: Gives the samples unread. Use `rows`.
        outliers: Passes the auxiliary outliers through the network. Use `auxiliary`.
    """

    outputs: Mapping[str, Array]
    load: Callable[[], Array] = field(repr=False)
    y: Array = field(default_factory=lambda: np.empty(0, np.int64))
    stream: Callable[[], Rows] | None = field(default=None, repr=False)
    outliers: Callable[[], Inputs] | None = field(default=None, repr=False)

    @property
    def x(self) -> Array:
        """uint8 images (n, height, width, channels) or float32 vectors (n, features)."""
        return self.load()

    @property
    def rows(self) -> Rows:
        """The same samples, of which only those that you index are read."""
        return self.stream() if self.stream else Rows.of(self.x)

    @property
    def auxiliary(self) -> Inputs:
        """The outliers of `--auxiliary`, which come with the training samples."""
        if self.outliers is None:
            raise RuntimeError('Only `train` has outliers, and only if `needs` holds "auxiliary".')
        return self.outliers()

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
        version: Raise it when earlier exports must no longer load, or when a library or a data file
            changes the numbers. An edit of the code makes new runs by itself.
        compatible_versions: Earlier versions whose fitted models it still loads and evaluates as
            they did.
        Params: The class of its parameters. `params` holds this run's values.
        images_only: If true, a run on vectors is refused before any training.
        needs: What it reads beside the logits: any of "embeddings", "head", "layers", "moments",
            "samples" and "auxiliary". A run that lacks one is refused before any training. It may
            be a property that depends on `params`.
        task: What it may know about its run.
    """

    version: ClassVar[int] = 1
    compatible_versions: ClassVar[tuple[int, ...]] = ()
    Params: ClassVar[type[Params]] = Params
    images_only: ClassVar[bool] = False
    needs: tuple[str, ...] = ()
    params: Any

    def __init__(self, params: Any, task: Task, network: Callable[[], nn.Module] | None = None):
        self.params, self.task, self._network = params, task, network

    @property
    def network(self) -> nn.Module:
        """The trained network, frozen, on `task.device`. It maps a batch to a dict of outputs.

        Its `with_layers(batch)` returns those outputs and a list of the inner layers'.
        """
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

    def layer_moments(self, x: Array | Rows) -> list[Array]:
        """The mean and the standard deviation of each channel of the inner layers.

        With "moments" in `needs`, they are taken from another method of the command that has
        called this or `layer_statistics` on the same samples.

        Args:
            x: Samples, as `Inputs.x` or `Inputs.rows` gives them.

        Returns:
            An array for each layer, first to last. A row holds the means, then the deviations.
        """
        network: Any = self.network
        return list(network.layer_moments(x))

    def map_batches(
        self, x: Array | Rows, compute: Callable[[Tensor], Any], *, gradients: bool = False
    ) -> Any:
        """Run your own code on the samples, a batch at a time, on `task.device`.

        Args:
            x: Samples, as `Inputs.x` or `Inputs.rows` gives them.
            compute: Gets a batch as `network` takes it, which may end in blank samples. It returns
                a tensor with a row per sample, or a dict of such tensors.
            gradients: The batch requires a gradient, and the network computes in float32.

        Returns:
            Those rows for all of `x`: an array, or a dict of arrays.
        """
        network: Any = self.network
        return network.map_batches(x, compute, gradients=gradients)

    def fit(self, train: Inputs, validation: Inputs) -> None:  # noqa: B027
        """Learn from known classes, and keep the result in attributes.

        Args:
            train: The labelled samples that the network was trained on.
            validation: Labelled samples that it was not trained on: half of the validation part.
                If you read them, the harness sets its threshold on the other half.
        """

    @abstractmethod
    def predict(self, inputs: Inputs) -> Prediction:
        """Label and score samples.

        Args:
            inputs: Known or unknown samples, without labels.
        """

    def save(self) -> dict[str, Any]:
        """The fitted state: by default every public attribute.

        A value is an array, a number, text, a torch module or a scikit-learn estimator, or a list,
        tuple or dict of those.
        """
        own = {"params", "task", "needs"}
        return {k: v for k, v in vars(self).items() if k not in own and not k.startswith("_")}

    def load(self, state: Mapping[str, Any]) -> None:
        """Undo `save`, on a new instance.

        Args:
            state: What `save` returned, with each number or tensor in it as an array.
        """
        for name, value in state.items():
            is_number = isinstance(value, np.ndarray) and value.ndim == 0
            setattr(self, name, value.item() if is_number else value)


class Step(Protocol):
    """What `NetworkMethod.training_step` works with.

    Attributes:
        progress: A scalar that rises from 0 to 1 over the training.
        epoch: The present one, counted from 0.
    """

    progress: Tensor
    epoch: int

    def update(self, loss: Tensor, *optimisers: str) -> None:
        """Take the gradient of a loss, and step.

        Args:
            loss: A scalar.
            *optimisers: Those that step: "recipe", or names from `training_optimisers`. By default
                all do.
        """

    def auxiliary(self, count: int) -> Tensor:
        """Draw outliers of `--auxiliary`, shifted, flipped and scaled as the batch is.

        Args:
            count: How many.
        """


class NetworkMethod(Method):
    """A method with its own network, which the harness trains before it calls `fit`.

    The network takes float images (n, channels, height, width) in [0, 1], or vectors. In
    evaluation mode it returns a dict of per-sample tensors, "logits" among them.

    Attributes:
        detector_params: Parameters that play no part in training. A grid over them trains once.
        starts_from_backbone: If true, `build` may call `shared_backbone`.
    """

    detector_params: ClassVar[tuple[str, ...]] = ()
    starts_from_backbone: ClassVar[bool] = False
    _lent_backbone: Callable[[], nn.Module]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A method with a step of its own needs no `loss`."""
        super().__init_subclass__(**kwargs)
        if cls.training_step is not NetworkMethod.training_step and cls.loss is NetworkMethod.loss:
            cls.loss = None  # type: ignore[assignment]

    def shared_backbone(self) -> nn.Module:
        """In `build`, a copy of the trained backbone. It returns "logits" and "embeddings"."""
        if not self.starts_from_backbone:
            raise RuntimeError("To use the shared backbone, set `starts_from_backbone = True`.")
        return self._lent_backbone()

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
    def loss(self, network: Any, x: Any, y: Tensor, progress: Tensor) -> Tensor:
        """Return the mean loss of a batch.

        Args:
            network: What `build` returned, in training mode.
            x: What `training_views` made of the samples.
            y: Their classes.
            progress: A scalar that rises from 0 to 1 over the training.
        """

    def training_views(self, x: Tensor) -> Any:
        """Augment a batch further. Return one tensor, or a tuple with several views.

        Args:
            x: The samples, after the recipe's own augmentation.
        """
        return x

    def training_optimisers(self, network: Any) -> Mapping[str, Optimizer]:
        """Give parts of the network their own optimisers, whose rates the recipe leaves alone.

        The recipe's optimiser trains all other parameters.

        Args:
            network: What `build` returned, on its device.
        """
        return {}

    def training_step(self, network: Any, x: Any, y: Tensor, step: Step) -> Tensor:
        """Train on one batch, and return the loss to report. An override is never compiled.

        Args:
            network: What `build` returned, in training mode.
            x: What `training_views` made of the samples.
            y: Their classes.
            step: Updates the weights, and draws auxiliary outliers.
        """
        step.update(loss := self.loss(network, x, y, step.progress))
        return loss
