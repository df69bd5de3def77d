"""How each kind of pytorch-ood detector is built, fitted and asked."""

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
from osr_bench_methods.tensors import on

BLOCK = 1024  # cached outputs in one call
_ON_VALIDATION = "TemperatureScaling", "KLMatching"  # as their papers have it


class Wrapped(Method):
    """The label is the backbone's, and no detector has a rule of its own."""

    detector_class: ClassVar[Any]

    @cached_property
    def detector(self) -> Any:
        wanted, offered = inspect.signature(self.detector_class).parameters, self.arguments()
        given = {k: value for k, value in self.params if k in wanted and value is not None}
        given |= {k: make() for k, make in offered.items() if k in wanted and k not in given}
        return self.detector_class(**given).to(self.task.device)

    def arguments(self) -> dict[str, Callable[[], Any]]:
        """What makes each argument that a constructor of this kind may have."""
        raise NotImplementedError

    def scores(self, inputs: Inputs) -> Array:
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
        blocks = on(self.task.device, x).split(BLOCK)
        return torch.cat([score(block.clone()) for block in blocks]).numpy(force=True)


class OnLogits(Wrapped):
    def arguments(self) -> dict[str, Callable[[], Any]]:
        return {"model": lambda: None}

    def scores(self, inputs: Inputs) -> Array:
        return self._in_blocks(self.detector.predict_logits, inputs.logits)

    def learn(self, train: Inputs, validation: Inputs) -> None:
        data = validation if self.detector_class.__name__ in _ON_VALIDATION else train
        self.detector.fit_logits(torch.tensor(data.logits), torch.tensor(data.y))


class WithEveryClass(OnLogits):
    """OpenMax skips the classes that a batch does not predict, so each batch is given them all."""

    def scores(self, inputs: Inputs) -> Array:
        every = torch.eye(self.task.n_classes, device=self.task.device)

        def score(logits: Tensor) -> Tensor:
            found: Tensor = self.detector.predict_logits(torch.cat([logits, every]))
            return found[: len(logits)]

        return self._in_blocks(score, inputs.logits)


class OnEmbeddings(Wrapped):
    needs: tuple[str, ...] = ("embeddings",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if {"head", "w"} & inspect.signature(self.detector_class).parameters.keys():
            self.needs = ("embeddings", "head")

    def arguments(self) -> dict[str, Callable[[], Any]]:
        return {
            "encoder": lambda: None,
            "head": self._head,
            "w": lambda: self._head().weight.data,
            "b": lambda: self._head().bias.data,
            "d": lambda: self._head().in_features // 2,
        }

    def scores(self, inputs: Inputs) -> Array:
        return self._in_blocks(self.detector.predict_features, inputs.embeddings)

    def learn(self, train: Inputs, validation: Inputs) -> None:
        self.detector.fit_features(torch.tensor(train.embeddings), torch.tensor(train.y))


class OnPooledMaps(Wrapped):
    """The embedding is their feature map, of one pixel, as in their papers."""

    needs = ("embeddings", "head")

    def arguments(self) -> dict[str, Callable[[], Any]]:
        return {"backbone": nn.Identity, "head": lambda: nn.Sequential(nn.Flatten(), self._head())}

    def scores(self, inputs: Inputs) -> Array:
        maps = inputs.embeddings[..., None, None]
        return self._in_blocks(self.detector.predict_feature_maps, maps)

    def learn(self, train: Inputs, validation: Inputs) -> None:
        maps = torch.tensor(train.embeddings[..., None, None])
        self.detector.fit_feature_maps(maps, torch.tensor(train.y))


class OnHeadGradients(Wrapped):
    """The gradients are those of the last layer, as in their papers."""

    needs = ("embeddings", "head")

    def arguments(self) -> dict[str, Callable[[], Any]]:
        return {"model": self._head}

    def scores(self, inputs: Inputs) -> Array:
        return self._in_blocks(self.detector.predict, inputs.embeddings)


class OnSamples(Wrapped):
    needs: tuple[str, ...] = ("samples",)

    def arguments(self) -> dict[str, Callable[[], Any]]:
        return {"model": lambda: parts.OneOutput(self.network, "logits")}

    def scores(self, inputs: Inputs) -> Array:
        gradients = isinstance(self.detector, api.GradientDetector)
        found: Array = self.map_batches(inputs.rows, self.detector.predict, gradients=gradients)
        return found

    def learn(self, train: Inputs, validation: Inputs) -> None:
        self.detector.fit(parts.Loader(train))


class WithDropout(OnSamples):
    def arguments(self) -> dict[str, Callable[[], Any]]:
        modules = self.network.modules()
        if not any(isinstance(m, nn.modules.dropout._DropoutNd) and m.p for m in modules):
            raise UsageError("MCD needs a backbone with dropout layers, and this one has none.")
        return super().arguments()


class OnEmbeddingGradients(OnSamples):
    needs = ("samples", "embeddings")

    def arguments(self) -> dict[str, Callable[[], Any]]:
        return {"encoder": lambda: parts.OneOutput(self.network, "embeddings")}

    learn = OnEmbeddings.learn


class OnLayers(OnSamples):
    """They read one pass of the network, without mirror averaging."""

    images_only = True
    needs = ("layers",)

    def arguments(self) -> dict[str, Callable[[], Any]]:
        replay = parts.Replay(self.network)
        return {
            "model": replay.links,
            "feature_layers": replay.links,
            "head": lambda: replay.head,
            "num_classes": lambda: self.task.n_classes,
            "num_poles_list": lambda: list(range(1, self.params.orders + 1)),
        }


class OnLayerGradients(OnLayers):
    def arguments(self) -> dict[str, Callable[[], Any]]:
        module: Any = self.network.module
        return {
            "model": lambda: parts.OneOutput(module, "logits"),
            "layers": lambda: inner_layers(self.network),
        }


class OnLayerMeans(OnLayers):
    """One pass serves all layers, where the detector's own `fit` makes one for each."""

    def scores(self, inputs: Inputs) -> Array:
        means = self._means(inputs)
        blocks = zip(*(layer.split(BLOCK) for layer in means), strict=True)
        found = [self.detector.predict_structured(list(block)) for block in blocks]
        return torch.cat(found).numpy(force=True)

    def learn(self, train: Inputs, validation: Inputs) -> None:
        self.detector.fit_structured(self._means(train), torch.tensor(train.y))

    def _means(self, inputs: Inputs) -> list[Tensor]:
        network: Any = self.network

        def of(x: Tensor) -> dict[str, Tensor]:
            return {str(at): m.mean((2, 3)) for at, m in enumerate(network.with_layers(x)[1])}

        return [torch.from_numpy(means) for means in self.map_batches(inputs.rows, of).values()]


class OnLastMap(OnLayers):
    def arguments(self) -> dict[str, Callable[[], Any]]:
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


def method_members(detector: Any) -> tuple[type[Wrapped], dict[str, Any]]:
    """A detector's base class, and its `fit`. Without one, the training set is not even read."""
    by_base = (kind for base, kind in _BY_BASE.items() if issubclass(detector, base))
    kind: Any = _BY_NAME.get(detector.__name__) or next(by_base, OnSamples)
    return kind, {"fit": kind.learn} if detector.requires_fit else {}
