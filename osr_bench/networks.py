"""The built-in encoders, and the classifier that adds a head to an encoder.

This module is public, for methods with their own network.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from osr_bench.dataset import Array
from osr_bench.layers import ConvUnit, GlobalMax, GlobalMean, Head, Standardise, Whiten
from osr_bench.recipe import Recipe
from osr_bench.samples import settled_kind

Shape = tuple[int, ...]


class Encoder(nn.Module):
    """A network that returns the output of each stage, and an embedding made from the last stage.

    Args:
        shape: The shape of one sample: (height, width, channels) or (features,).
        stem: The module before the first stage.
        stages: The modules whose outputs are returned.

    Attributes:
        shapes: The shape of each stage's output for one sample, channels first.
        width: The length of the embedding.
    """

    def __init__(self, shape: Shape, stem: nn.Module, stages: Sequence[nn.Module]) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(stages)
        kind = settled_kind(shape)
        self.neck: nn.Module = GlobalMax() if kind.is_image else nn.Identity()
        with torch.no_grad():
            maps, embedding = self.eval()(torch.zeros(1, *kind.network_shape(shape)))
        self.train()
        self.shapes = [tuple(output.shape[1:]) for output in maps]
        self.width: int = embedding.shape[1]

    def forward(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        x = self.stem(x)
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return maps, self.neck(x)


class Classifier(nn.Module):
    """An encoder with a linear head, which returns a dict of "logits" and "embeddings".

    Args:
        recipe: The recipe that names the encoder and its widths.
        shape: The shape of one sample.
        n_classes: The number of logits.
    """

    def __init__(self, recipe: Recipe, shape: Shape, n_classes: int) -> None:
        super().__init__()
        self.encoder = encoder(recipe, shape)
        self.head = Head(self.encoder.width, n_classes, bias=recipe.network != "airnet")

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        embeddings = self.encoder(x)[1]
        return {"logits": self.head(embeddings), "embeddings": embeddings}


def encoder(recipe: Recipe, shape: Shape) -> Encoder:
    """Build an untrained built-in encoder.

    Args:
        recipe: The recipe, of which `network`, `widths`, `embedding` and `average` are used.
        shape: The shape of one sample.
    """
    network = _ENCODERS[recipe.network](shape, recipe.widths)
    if isinstance(network.neck, GlobalMax):
        if recipe.average:
            network.neck = GlobalMean()
        if width := recipe.embedding:
            widen = nn.Conv2d(network.width, width, 1, bias=False)
            network.neck = nn.Sequential(widen, nn.BatchNorm2d(width), nn.ReLU(), network.neck)
            network.width = width
    return network


def inner_layers(network: nn.Module) -> list[nn.Module]:
    """Return a backbone's inner layers, first to last.

    They are the layers that the backbone declares. For a built-in network, they are its
    `ConvUnit`s, or its stages if it has no such units.

    Args:
        network: A backbone, such as `Method.network`.
    """
    modules = list(network.modules())
    for module in modules[:2]:
        if callable(readers := getattr(module, "layer_readers", None)):
            return list(readers())
    if units := [module for module in modules if isinstance(module, ConvUnit)]:
        return list(units)
    for module in modules:
        if isinstance(module, Encoder):
            return list(module.stages)
        if stages := getattr(module, "feature_info", None):
            return [module.get_submodule(stage["module"]) for stage in stages]
    raise TypeError("This network does not say what its inner layers are.")


def last_layer(network: nn.Module) -> tuple[Array, Array]:
    """Return the W and b of a backbone's head, such that logits = embeddings @ W.T + b.

    For the shared backbone, W and b are first checked against its logits on the validation samples.

    Args:
        network: A backbone, such as `Method.network`.
    """
    if callable(linear_head := getattr(type(network), "linear_head", None)):
        weight, offset = linear_head(network)
        return weight, offset
    layer = [module for module in network.modules() if isinstance(module, nn.Linear)][-1]
    bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    return layer.weight.detach().cpu().double().numpy(), bias.detach().cpu().double().numpy()


def _mlp(shape: Shape, widths: Shape) -> Encoder:
    layers = [
        nn.Sequential(nn.Linear(before, after), nn.ReLU())
        for before, after in pairwise((*shape, *widths))
    ]
    return Encoder(shape, Standardise(shape), layers)


def _convnet(shape: Shape, widths: Shape) -> Encoder:
    stages = [
        nn.Sequential(ConvUnit(before, after, pool=True), ConvUnit(after, after))
        for before, after in pairwise((shape[2], *widths))
    ]
    return Encoder(shape, Standardise(shape), stages)


def _airnet(shape: Shape, widths: Shape) -> Encoder:
    """Build Keller Jordan's airbench network, narrower to spare the CPU, with skip connections."""
    stem = Whiten(shape[2])
    stages = [
        nn.Sequential(
            ConvUnit(before, after, pool=True, airbench=True),
            ConvUnit(after, after, skip=True, airbench=True),
        )
        for before, after in pairwise((stem.width, *widths))
    ]
    network = Encoder(shape, stem, stages)
    network.neck = GlobalMax(0.25)
    return network


def _plain(shape: Shape, widths: Shape) -> Encoder:
    """Build the CROSR paper's VGG-style network, which differs for grey and for colour images."""
    grey = shape[2] == 1
    stages = [
        _plain_stage(before, after, grey=grey, last=index == len(widths) - 1)
        for index, (before, after) in enumerate(pairwise((shape[2], *widths)))
    ]
    network = Encoder(shape, Standardise(shape), stages)
    dense_widths = (500,) if grey else (1024, 1024)
    sizes = (torch.Size(network.shapes[-1]).numel(), *dense_widths)
    dense = [
        nn.Sequential(nn.Linear(before, after), nn.ReLU()) for before, after in pairwise(sizes)
    ]
    network.neck = nn.Sequential(nn.Flatten(), *dense)
    network.width = sizes[-1]
    return network


def _plain_stage(before: int, after: int, *, grey: bool, last: bool) -> nn.Sequential:
    convolutions = 2
    if last:
        convolutions = 1 if grey else 4
    layers: list[nn.Module] = []
    for index in range(convolutions):
        layers.append(nn.Conv2d(before if index == 0 else after, after, 3, padding=1, bias=grey))
        if not grey:
            layers.append(nn.BatchNorm2d(after))
        layers.append(nn.ReLU())
    if not (grey and last):
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return nn.Sequential(*layers)


def _resnet18(shape: Shape, widths: Shape) -> Encoder:
    """Build ResNet-18 in its CIFAR form, with a 3×3 first convolution and no max-pool."""
    from torchvision.models.resnet import BasicBlock

    first = nn.Conv2d(shape[2], widths[0], 3, padding=1, bias=False)
    stem = nn.Sequential(Standardise(shape), first, nn.BatchNorm2d(widths[0]), nn.ReLU())
    stages = [nn.Sequential(BasicBlock(widths[0], widths[0]), BasicBlock(widths[0], widths[0]))]
    for before, after in pairwise(widths):
        shortcut = nn.Sequential(nn.Conv2d(before, after, 1, 2, bias=False), nn.BatchNorm2d(after))
        stages.append(
            nn.Sequential(BasicBlock(before, after, 2, shortcut), BasicBlock(after, after))
        )
    network = Encoder(shape, stem, stages)
    network.neck = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return network


_ENCODERS: dict[str, Callable[[Shape, Shape], Encoder]] = {
    "mlp": _mlp,
    "convnet": _convnet,
    "airnet": _airnet,
    "plain": _plain,
    "resnet18": _resnet18,
}
