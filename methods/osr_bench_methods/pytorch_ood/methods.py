"""Build, fit and run each kind of pytorch-ood detector."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import torch
from pytorch_ood import api
from torch import Tensor, nn

from osr_bench.errors import UsageError
from osr_bench.method import Array, Inputs, Method, Prediction
from osr_bench.networks import inner_layers
from osr_bench_methods.pytorch_ood import parts, state
from osr_bench_methods.tensors import as_tensor

BLOCK = 1024  # A detector scores this many cached outputs in one call.
# These detectors are fitted on the validation samples, as in their papers.
_ON_VALIDATION = "TemperatureScaling", "KLMatching"


class Wrapped(Method):
    """A method that runs a detector of pytorch-ood. Each subclass serves one kind of detector.

    The label is the backbone's, and no detector has a rejection rule of its own. If the detector
    has to be fitted, the subclass's `fit_detector` becomes the method's `fit`.
    """

    detector_class: ClassVar[Any]
    why_no_graph = "pytorch-ood computes its score"

    @cached_property
    def detector(self) -> Any:
        """The library's detector, built from the user's parameters and the backbone's parts."""
        accepted = inspect.signature(self.detector_class).parameters
        arguments = {
            name: value for name, value in self.params if name in accepted and value is not None
        }
        for name, factory in self.argument_factories().items():
            if name in accepted and name not in arguments:
                arguments[name] = factory()
        return self.detector_class(**arguments).to(self.task.device)

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        """Return a factory for each argument that the detector's constructor may take."""
        raise NotImplementedError

    def scores(self, inputs: Inputs) -> Array:
        """Return the detector's score for each sample."""
        raise NotImplementedError

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(inputs.logits.argmax(axis=1), self.scores(inputs))

    def save(self) -> dict[str, Any]:
        return {"detector": state.flattened(self.detector)}

    def load(self, saved: Mapping[str, Any]) -> None:
        state.restored(saved["detector"], self.detector)

    def _head(self) -> nn.Linear:
        return parts.linear_head(self.network).to(self.task.device)

    def _in_blocks(self, score: Callable[[Tensor], Tensor], x: Array) -> Array:
        """Score the rows of `x` a block at a time. `score` gets a copy, which it may change."""
        blocks = as_tensor(x, self.task.device).split(BLOCK)
        return torch.cat([score(block.clone()) for block in blocks]).numpy(force=True)


class OnLogits(Wrapped):
    """A method whose detector reads the logits."""

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        return {"model": lambda: None}

    def scores(self, inputs: Inputs) -> Array:
        return self._in_blocks(self.detector.predict_logits, inputs.logits)

    @property
    def reads_training_samples(self) -> bool:  # type: ignore[override]
        return self.detector_class.__name__ not in _ON_VALIDATION

    def fit_detector(self, train: Inputs, validation: Inputs) -> None:
        data = train if self.reads_training_samples else validation
        self.detector.fit_logits(torch.tensor(data.logits), torch.tensor(data.y))


class WithEveryClass(OnLogits):
    """A method that adds a made-up sample of every class to each block of logits.

    The library's OpenMax needs this, as it skips the classes that a batch does not predict.
    """

    def scores(self, inputs: Inputs) -> Array:
        one_per_class = torch.eye(self.task.n_classes, device=self.task.device)

        def score(logits: Tensor) -> Tensor:
            scores: Tensor = self.detector.predict_logits(torch.cat([logits, one_per_class]))
            return scores[: len(logits)]

        return self._in_blocks(score, inputs.logits)


class OnEmbeddings(Wrapped):
    """A method whose detector reads the embeddings, and perhaps the head."""

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        accepted = inspect.signature(self.detector_class).parameters
        if "head" in accepted or "w" in accepted:
            return ("embeddings", "head")
        return ("embeddings",)

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        return {
            "encoder": lambda: None,
            "head": self._head,
            "w": lambda: self._head().weight.data,
            "b": lambda: self._head().bias.data,
            "d": lambda: self._head().in_features // 2,
        }

    def scores(self, inputs: Inputs) -> Array:
        return self._in_blocks(self.detector.predict_features, inputs.embeddings)

    def fit_detector(self, train: Inputs, validation: Inputs) -> None:
        self.detector.fit_features(torch.tensor(train.embeddings), torch.tensor(train.y))


class OnPooledMaps(Wrapped):
    """A method whose detector reads a feature map.

    The map is the embedding, as a map of one pixel, as in these detectors' papers.
    """

    needs = ("embeddings", "head")

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        return {"backbone": nn.Identity, "head": lambda: nn.Sequential(nn.Flatten(), self._head())}

    def scores(self, inputs: Inputs) -> Array:
        maps = inputs.embeddings[..., None, None]
        return self._in_blocks(self.detector.predict_feature_maps, maps)

    def fit_detector(self, train: Inputs, validation: Inputs) -> None:
        maps = torch.tensor(train.embeddings[..., None, None])
        self.detector.fit_feature_maps(maps, torch.tensor(train.y))


class OnHeadGradients(Wrapped):
    """A method whose detector reads the gradients of the last layer alone, as in its paper."""

    needs = ("embeddings", "head")

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        return {"model": self._head}

    def scores(self, inputs: Inputs) -> Array:
        return self._in_blocks(self.detector.predict, inputs.embeddings)


class OnSamples(Wrapped):
    """A method whose detector runs the network on the samples itself."""

    needs: tuple[str, ...] = ("samples",)

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        return {"model": lambda: parts.OneOutput(self.network, "logits")}

    def scores(self, inputs: Inputs) -> Array:
        gradients = isinstance(self.detector, api.GradientDetector)
        scores: Array = self.map_batches(inputs.rows, self.detector.predict, gradients=gradients)
        return scores

    def fit_detector(self, train: Inputs, validation: Inputs) -> None:
        self.detector.fit(parts.Loader(train, self.task.kind))


class WithDropout(OnSamples):
    """A method whose detector needs a backbone with dropout layers."""

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        has_dropout = any(
            isinstance(module, nn.modules.dropout._DropoutNd) and module.p > 0
            for module in self.network.modules()
        )
        if not has_dropout:
            raise UsageError("MCD needs a backbone with dropout layers, and this one has none.")
        return super().argument_factories()


class OnEmbeddingGradients(OnSamples):
    """A method whose detector is fitted on embeddings, and takes their gradients when it scores."""

    needs = ("samples", "embeddings")

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        return {"encoder": lambda: parts.OneOutput(self.network, "embeddings")}

    fit_detector = OnEmbeddings.fit_detector


class OnLayers(OnSamples):
    """A method whose detector reads the inner layers, in one pass without mirror averaging."""

    images_only = True
    needs = ("layers",)

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        replay = parts.Replay(self.network)
        return {
            "model": replay.links,
            "feature_layers": replay.links,
            "head": lambda: replay.head,
            "num_classes": lambda: self.task.n_classes,
            "num_poles_list": lambda: list(range(1, self.params.orders + 1)),
        }


class OnLayerGradients(OnLayers):
    """A method whose detector hooks into the real inner layers, to take their gradients."""

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        module: Any = self.network.module
        return {
            "model": lambda: parts.OneOutput(module, "logits"),
            "layers": lambda: inner_layers(self.network),
        }


class OnLayerMeans(OnLayers):
    """A method whose detector reads each inner layer's channel means.

    One pass of the network serves all layers, whereas the detector's own `fit` makes a pass for
    each layer.
    """

    def scores(self, inputs: Inputs) -> Array:
        means = self._means(inputs)
        blocks = zip(*(layer.split(BLOCK) for layer in means), strict=True)
        scores = [self.detector.predict_structured(list(block)) for block in blocks]
        return torch.cat(scores).numpy(force=True)

    def fit_detector(self, train: Inputs, validation: Inputs) -> None:
        self.detector.fit_structured(self._means(train), torch.tensor(train.y))

    def _means(self, inputs: Inputs) -> list[Tensor]:
        """Return the channel means of each inner layer, with a row for each sample."""
        network: Any = self.network

        def batch_means(x: Tensor) -> dict[str, Tensor]:
            _, maps = network.with_layers(x)
            return {str(index): layer.mean((2, 3)) for index, layer in enumerate(maps)}

        by_layer = self.map_batches(inputs.rows, batch_means)
        return [torch.from_numpy(means) for means in by_layer.values()]


class OnLastMap(OnLayers):
    """A method whose detector changes the last feature map before the network goes on."""

    def argument_factories(self) -> dict[str, Callable[[], Any]]:
        split = parts.LastMap(self.network)
        return {"backbone": lambda: split.before, "head": lambda: split.after}


_BY_NAME: dict[str, type[Wrapped]] = {
    "GradNorm": OnHeadGradients,
    "GradUncertainty": OnHeadGradients,
    "Gram": OnLayers,
    "MahalanobisODIN": OnEmbeddingGradients,
    "MCD": WithDropout,
    "MultiMahalanobis": OnLayerMeans,
    "NACUE": OnLayerGradients,
    "OpenMax": WithEveryClass,
    "RankFeat": OnLastMap,
}
_BY_BASE: dict[type, type[Wrapped]] = {
    api.LogitsDetector: OnLogits,
    api.FeaturesDetector: OnEmbeddings,
    api.FeatureMapsDetector: OnPooledMaps,
}


def wrapper_for(detector: type) -> type[Wrapped]:
    """Return the class that serves a detector, by the detector's name or its base class."""
    if detector.__name__ in _BY_NAME:
        return _BY_NAME[detector.__name__]
    for base, wrapper in _BY_BASE.items():
        if issubclass(detector, base):
            return wrapper
    return OnSamples
