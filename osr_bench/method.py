"""The contract that an open-set method implements.

Subclass `Method` to score the outputs of the shared backbone, or `NetworkMethod` to train a network
of your own. Import torch inside your class's functions, so that planning a run stays instant.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

from osr_bench.batch import Batch as Batch
from osr_bench.batch import Constants, CopiedRows, Reduce, scoring_device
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
Values = TypeVar("Values", default=Array)
BATCH_ROWS = 4096  # `predict_batch` gets at most this many samples at once.


class Params(Frozen):
    """The base class of a method's parameters. Subclass it with typed fields that have defaults."""


@dataclass(frozen=True)
class Task:
    """The facts that a method may know about its run.

    Attributes:
        n_classes: The number of known classes.
        shape: The shape of one sample: (height, width, channels) or (features,).
        preset: The name of the training budget.
        backbone: The shared backbone's recipe. A method's own recipe can start from it.
        seed: The run's seed. Use it for your own random generators.
        device: The torch device of the run.
        kind: The kind of the samples. Its `name` is "images", "vectors" or "outputs". Texts and
            table rows reach a method as vectors.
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
    """A set of samples, with the network's outputs for them. The arrays are read-only.

    Attributes:
        outputs: The network's outputs by name, each with a row per sample.
        load: The function behind `x`, which reads the samples.
        y: The class index of each sample. The array is empty in `predict`.
        stream: The function behind `rows`, which returns the samples without reading them.
        outliers: The function behind `auxiliary`, which passes the outliers through the network.
    """

    outputs: Mapping[str, Array]
    load: Callable[[], Array] = field(repr=False)
    y: Array = field(default_factory=lambda: np.empty(0, np.int64))
    stream: Callable[[], Rows] | None = field(default=None, repr=False)
    outliers: Callable[[], Inputs] | None = field(default=None, repr=False)

    @property
    def x(self) -> Array:
        """Return all the samples as one array.

        Images are uint8 (n, height, width, channels), and vectors are float32 (n, features).
        """
        return self.load()

    @property
    def rows(self) -> Rows:
        """Return the samples as `Rows`, which reads only the samples that you index."""
        return self.stream() if self.stream else Rows.of(self.x)

    @property
    def auxiliary(self) -> Inputs:
        """Return the outliers of `--auxiliary`. Only the `train` argument of `fit` has them."""
        if self.outliers is None:
            raise RuntimeError('Only `train` has outliers, and only if `needs` holds "auxiliary".')
        return self.outliers()

    @property
    def logits(self) -> Array:
        """Return the network's logits, with a row per sample and a column per known class."""
        return self.outputs["logits"]

    @property
    def embeddings(self) -> Array:
        """Return the input of the network's last layer, with a row per sample."""
        if "embeddings" not in self.outputs:
            raise KeyError("The method reads embeddings, and this network gives none.")
        return self.outputs["embeddings"]


@dataclass(frozen=True)
class Prediction(Generic[Values]):
    """A method's answer for a set of samples: arrays from `predict`, tensors from `predict_batch`.

    Each array has one entry per sample, and a sample's entry must not depend on the other samples.

    Attributes:
        label: The index of the most likely known class, from 0 to `n_classes` − 1.
        score: How unknown the sample is. A higher score means more unknown.
        reject: True for the samples that the rule of the method's own paper calls unknown. Leave it
            out if the paper has no such rule.
    """

    label: Values
    score: Values
    reject: Values | None = None


class Method(ABC):
    """The base class of post-hoc methods, which work on the outputs of the shared backbone.

    A subclass must define `predict_batch` in torch, or else `predict` in any library. It may also
    define `fit`, which the harness calls first.

    Attributes:
        version: The method's version. Raise it when earlier exports must no longer load, or when a
            library or a data file changes the numbers. An edit of the code makes new runs by
            itself.
        compatible_versions: The earlier versions whose fitted models this version still loads, and
            evaluates with the same results.
        Params: The class that declares the method's parameters.
        why_no_graph: If the method overrides `predict`, the reason that `export` gives for refusing
            to make a graph.
        images_only: If true, a run on vectors is refused before any training.
        needs: What the method reads beside the logits: any of "embeddings", "head", "layers",
            "moments", "samples" and "auxiliary". A run that cannot meet a need is refused before
            any training. `needs` may be a property that depends on `params`.
        reads_training_samples: Set it to false if `fit` does not read `train`. The training samples
            then never pass the network, and the method can run under `--zero-shot`.
        params: This run's parameters, as an instance of `Params`.
        task: The facts that the method may know about its run.
    """

    version: ClassVar[int] = 1
    compatible_versions: ClassVar[tuple[int, ...]] = ()
    Params: ClassVar[type[Params]] = Params
    why_no_graph: ClassVar[str] = ""
    images_only: ClassVar[bool] = False
    needs: tuple[str, ...] = ()
    reads_training_samples: bool = True
    params: Any

    def __init__(self, params: Any, task: Task, network: Callable[[], nn.Module] | None = None):
        self.params = params
        self.task = task
        self._network = network

    @property
    def network(self) -> nn.Module:
        """Return the trained network, frozen and on `task.device`.

        The network maps a batch to a dict of outputs. Its `with_layers(batch)` returns that dict
        and a list of the inner layers' outputs.
        """
        if self._network is None:
            raise RuntimeError("The network exists in `fit` and `predict` only.")
        return self._network()

    def layer_statistics(self, x: Array | Rows, reduce: Reduce) -> Array:
        """Summarise the outputs of the network's inner layers, a batch at a time.

        Args:
            x: The samples, as `Inputs.x` or `Inputs.rows` gives them.
            reduce: A function that takes a batch's outputs of the inner layers, first to last, and
                returns a row per sample.

        Returns:
            The rows that `reduce` returned, joined for all of `x`.
        """
        network: Any = self.network
        return np.asarray(network.layer_statistics(x, reduce))

    def layer_moments(self, x: Array | Rows) -> list[Array]:
        """Return the mean and the standard deviation of each channel of the inner layers.

        If `needs` holds "moments", the result is reused where another method of the same command
        has called `layer_moments` or `layer_statistics` on the same samples.

        Args:
            x: The samples, as `Inputs.x` or `Inputs.rows` gives them.

        Returns:
            An array for each layer, first to last. A sample's row holds the means, and then the
                standard deviations.
        """
        network: Any = self.network
        return list(network.layer_moments(x))

    def map_batches(
        self, x: Array | Rows, compute: Callable[[Tensor], Any], *, gradients: bool = False
    ) -> Any:
        """Run your own function on the samples, a batch at a time, on `task.device`.

        Args:
            x: The samples, as `Inputs.x` or `Inputs.rows` gives them.
            compute: A function that takes a batch in the form that `network` takes. The batch may
                be padded at its end with blank samples. The function returns a tensor with a row
                per sample, or a dict of such tensors.
            gradients: If true, the batch requires a gradient.

        Returns:
            The rows that `compute` returned, joined for all of `x`: an array, or a dict of arrays.
        """
        network: Any = self.network
        return network.map_batches(x, compute, gradients=gradients)

    def map_outputs(self, inputs: Inputs, compute: Callable[[Batch], Any]) -> Any:
        """Run your own function on the network's outputs, so that `fit` can share its formulas.

        Args:
            inputs: The samples, with their outputs.
            compute: A function that takes a `Batch`, as `predict_batch` does. It returns a tensor
                with a row per sample, or a dict of such tensors.

        Returns:
            The rows that `compute` returned, joined for all of `inputs`: an array, or a dict of
                arrays.
        """
        import torch

        constants = Constants(lambda: self.network)
        results = []
        with torch.no_grad():
            for start in range(0, len(inputs.logits), BATCH_ROWS):
                batch = self._batch_of(inputs, slice(start, start + BATCH_ROWS), constants)
                result = compute(batch)
                results.append(result if isinstance(result, dict) else {"": result})
        joined = {
            name: np.concatenate([result[name].numpy(force=True) for result in results])
            for name in results[0]
        }
        return joined.get("", joined)  # A lone tensor was stored under the empty name.

    def _batch_of(self, inputs: Inputs, rows: slice, constants: Constants) -> Batch:
        device = scoring_device(self.task.device)

        def statistics(reduce: Reduce) -> Tensor:
            return constants.tensor(self.layer_statistics(inputs.rows.take(rows), reduce), device)

        def moments() -> list[Tensor]:
            layers = self.layer_moments(inputs.rows.take(rows))
            return [constants.tensor(layer, device) for layer in layers]

        outputs = CopiedRows(inputs.outputs, rows, device)
        return Batch(outputs, statistics, moments, device, constants)

    def fit(self, train: Inputs, validation: Inputs) -> None:  # noqa: B027
        """Learn from the known classes, and keep the result in attributes of `self`.

        Args:
            train: The labelled samples that the network was trained on.
            validation: Labelled samples that the network was not trained on: half of the validation
                part. If you read them, the harness sets its threshold on the other half.
        """

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        """Return a label and a score for each sample of a batch, as tensors.

        The same code runs on the CPU, on a GPU and in an exported graph. For the graph, it must
        use torch alone on the batch, and must not branch on the batch's values or size.

        Args:
            batch: The network's outputs for known or unknown samples.
        """
        raise NotImplementedError

    def predict(self, inputs: Inputs) -> Prediction:
        """Return a label and a score for each sample. By default, `predict_batch` computes them.

        A method that overrides this function can be exported to a folder, but not as a graph.

        Args:
            inputs: Known or unknown samples, without labels.
        """

        def given_fields(batch: Batch) -> dict[str, Tensor]:
            prediction = self.predict_batch(batch)
            if not isinstance(prediction, Prediction):
                raise TypeError("`predict_batch` must return a Prediction.")
            return {name: value for name, value in vars(prediction).items() if value is not None}

        return Prediction(**self.map_outputs(inputs, given_fields))

    def save(self) -> dict[str, Any]:
        """Return the fitted state, which by default is every public attribute that you have set.

        Each value must be an array, a number, text, a torch module or a scikit-learn estimator, or
        a list, tuple or dict of such values.
        """
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("params", "task", "needs", "reads_training_samples")
            and not name.startswith("_")
        }

    def load(self, state: Mapping[str, Any]) -> None:
        """Restore the fitted state. The harness calls this on a new instance, in place of `fit`.

        Args:
            state: The result of `save`, in which each number and each tensor has become an array.
        """
        for name, value in state.items():
            is_number = isinstance(value, np.ndarray) and value.ndim == 0
            setattr(self, name, value.item() if is_number else value)


class Step(Protocol):
    """The training loop's side of one step, which `NetworkMethod.training_step` receives.

    Attributes:
        progress: A scalar that rises from 0 to 1 over the training.
        epoch: The present epoch, counted from 0.
    """

    progress: Tensor
    epoch: int

    def update(self, loss: Tensor, *optimisers: str) -> None:
        """Compute the gradient of a loss, and let the optimisers take a step.

        Args:
            loss: The loss, as a scalar.
            *optimisers: The names of the optimisers that take the step: "recipe", or keys of
                `training_optimisers`. By default, all optimisers do.
        """

    def auxiliary(self, count: int) -> Tensor:
        """Draw outliers of `--auxiliary`, shifted, flipped and scaled like the training batch.

        Args:
            count: The number of outliers to draw.
        """


class NetworkMethod(Method):
    """The base class of methods with their own network, which the harness trains before `fit`.

    A subclass must define `build`, either `loss` or `training_step`, and either `predict_batch` or
    `predict`.

    The network takes float images (n, channels, height, width) in [0, 1], or vectors. In evaluation
    mode it must return a dict of tensors with a row per sample, one of which is "logits".

    Attributes:
        detector_params: The names of the parameters that play no part in training. A grid over
            these parameters trains the network only once.
        starts_from_backbone: If true, `build` may call `shared_backbone`.
    """

    detector_params: ClassVar[tuple[str, ...]] = ()
    starts_from_backbone: ClassVar[bool] = False
    _lent_backbone: Callable[[], nn.Module]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Stop requiring `loss` of a subclass that overrides `training_step`."""
        super().__init_subclass__(**kwargs)
        if cls.training_step is not NetworkMethod.training_step and cls.loss is NetworkMethod.loss:
            cls.loss = None  # type: ignore[assignment]

    def shared_backbone(self) -> nn.Module:
        """Return a copy of the trained backbone, for `build` to start from.

        The copy maps a batch to a dict of "logits" and "embeddings".
        """
        if not self.starts_from_backbone:
            raise RuntimeError("To use the shared backbone, set `starts_from_backbone = True`.")
        return self._lent_backbone()

    def recipe(self) -> Recipe:
        """Return the recipe that trains the network. The default is the shared backbone's."""
        return self.task.backbone

    @abstractmethod
    def build(self, recipe: Recipe) -> nn.Module:
        """Return the untrained network.

        Args:
            recipe: The result of `self.recipe()`, with the user's changes applied.
        """

    @abstractmethod
    def loss(self, network: Any, x: Any, y: Tensor, progress: Tensor) -> Tensor:
        """Return the mean loss of a batch.

        Args:
            network: The result of `build`, in training mode.
            x: The batch, as `training_views` returned it.
            y: The class index of each sample.
            progress: A scalar that rises from 0 to 1 over the training.
        """

    def training_views(self, x: Tensor) -> Any:
        """Apply the method's own augmentation. Return one tensor, or a tuple of several views.

        Args:
            x: The batch, after the recipe's augmentation.
        """
        return x

    def training_optimisers(self, network: Any) -> Mapping[str, Optimizer]:
        """Return optimisers, by name, for the parts of the network that need their own.

        The recipe does not change their learning rates. The recipe's optimiser trains all other
        parameters.

        Args:
            network: The result of `build`, on its device.
        """
        return {}

    def training_step(self, network: Any, x: Any, y: Tensor, step: Step) -> Tensor:
        """Train on one batch, and return the loss to report.

        Override this function if one loss and one update do not suffice. An override is never
        compiled.

        Args:
            network: The result of `build`, in training mode.
            x: The batch, as `training_views` returned it.
            y: The class index of each sample.
            step: The object that updates the weights and draws auxiliary outliers.
        """
        loss = self.loss(network, x, y, step.progress)
        step.update(loss)
        return loss
