"""The built-in encoders and the classifier around them. Public, like `layers`."""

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
    """Maps a batch to the output of each stage, and to an embedding made from the last.

    Args:
        shape: That of one sample: (height, width, channels) or (features,).
        stem: The module before the first stage.
        stages: The modules whose outputs are returned.

    Attributes:
        shapes: That of each stage's output for one sample, channels first.
        width: The length of the embedding.
    """

    def __init__(self, shape: Shape, stem: nn.Module, stages: Sequence[nn.Module]) -> None:
        super().__init__()
        self.stem, self.stages = stem, nn.ModuleList(stages)
        kind = settled_kind(shape)
        self.neck: nn.Module = GlobalMax() if kind.is_image else nn.Identity()
        with torch.no_grad():
            maps, embedding = self.eval()(torch.zeros(1, *kind.network_shape(shape)))
        self.train()
        self.shapes = [tuple(output.shape[1:]) for output in maps]  # channels first
        self.width: int = embedding.shape[1]

    def forward(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        x, maps = self.stem(x), []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return maps, self.neck(x)


class Classifier(nn.Module):
    """An encoder and a linear head. It returns a dict of "logits" and "embeddings".

    Args:
        recipe: Names the encoder and its widths.
        shape: That of one sample.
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
        recipe: Its `network`, `widths`, `embedding` and `average` are used.
        shape: That of one sample.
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
    """List the layers that the backbone declares: for a built-in one, its units or stages.

    Args:
        network: A backbone, such as `Method.network`.
    """
    modules = list(network.modules())
    for module in modules[:2]:
        if callable(readers := getattr(module, "readers", None)):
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
    """Return W and b, such that logits = embeddings @ W.T + b.

    For the shared backbone, they are first checked against its logits on the validation samples.

    Args:
        network: A backbone, such as `Method.network`.
    """
    if callable(own := getattr(type(network), "linear_head", None)):
        weight, offset = own(network)
        return weight, offset
    layer = [module for module in network.modules() if isinstance(module, nn.Linear)][-1]
    bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    return layer.weight.detach().cpu().double().numpy(), bias.detach().cpu().double().numpy()


def _mlp(shape: Shape, widths: Shape) -> Encoder:
    layers = [nn.Sequential(nn.Linear(a, b), nn.ReLU()) for a, b in pairwise((*shape, *widths))]
    return Encoder(shape, Standardise(shape), layers)


def _convnet(shape: Shape, widths: Shape) -> Encoder:
    stages = [
        nn.Sequential(ConvUnit(a, b, pool=True), ConvUnit(b, b))
        for a, b in pairwise((shape[2], *widths))
    ]
    return Encoder(shape, Standardise(shape), stages)


def _airnet(shape: Shape, widths: Shape) -> Encoder:
    """After Keller Jordan's airbench: narrower, to spare the CPU, and with skip connections."""
    stem = Whiten(shape[2])
    stages = [
        nn.Sequential(
            ConvUnit(a, b, pool=True, airbench=True), ConvUnit(b, b, skip=True, airbench=True)
        )
        for a, b in pairwise((stem.width, *widths))
    ]
    network = Encoder(shape, stem, stages)
    network.neck = GlobalMax(0.25)
    return network


def _plain(shape: Shape, widths: Shape) -> Encoder:
    """The VGG-style networks of the CROSR paper: one for grey images, one for colour."""
    grey = shape[2] == 1
    stages = []
    for index, (before, width) in enumerate(pairwise((shape[2], *widths))):
        last = index == len(widths) - 1
        layers: list[nn.Module] = []
        for depth in range((1 if grey else 4) if last else 2):
            layers.append(nn.Conv2d(width if depth else before, width, 3, padding=1, bias=grey))
            layers += [nn.ReLU()] if grey else [nn.BatchNorm2d(width), nn.ReLU()]
        if not (grey and last):
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        stages.append(nn.Sequential(*layers))
    network = Encoder(shape, Standardise(shape), stages)
    sizes = (torch.Size(network.shapes[-1]).numel(), *((500,) if grey else (1024, 1024)))
    dense = [nn.Sequential(nn.Linear(a, b), nn.ReLU()) for a, b in pairwise(sizes)]
    network.neck, network.width = nn.Sequential(nn.Flatten(), *dense), sizes[-1]
    return network


def _resnet18(shape: Shape, widths: Shape) -> Encoder:
    """The CIFAR form: a 3×3 first convolution and no max-pool."""
    from torchvision.models.resnet import BasicBlock

    first = nn.Conv2d(shape[2], widths[0], 3, padding=1, bias=False)
    stem = nn.Sequential(Standardise(shape), first, nn.BatchNorm2d(widths[0]), nn.ReLU())
    stages = [nn.Sequential(BasicBlock(widths[0], widths[0]), BasicBlock(widths[0], widths[0]))]
    for a, b in pairwise(widths):
        shortcut = nn.Sequential(nn.Conv2d(a, b, 1, 2, bias=False), nn.BatchNorm2d(b))
        stages.append(nn.Sequential(BasicBlock(a, b, 2, shortcut), BasicBlock(b, b)))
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
