"""The post-hoc methods against pytorch-ood's, on the same CIFAR-10 network and samples."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from benchmarks.detectors import TASK, cifar10_network
from benchmarks.measure import Figure, labels, ratios, side_by_side
from benchmarks.training import cifar10
from osr_bench.core import registry
from osr_bench.dataset import Array
from osr_bench.method import Inputs
from osr_bench.networks import inner_layers
from osr_bench.training.batches import network_input
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract

TRAIN, TEST = 20_000, 4000  # samples; half of the test samples are ImageNet-resize
GRAM_SHARE = 4  # Gram reads every image again, so it gets a part of them


def inputs_of(network: FrozenNetwork, x: Array, y: Array) -> Inputs:
    return Inputs(extract(network, x), lambda: x, y)


def our_scores(
    name: str,
    params: dict[str, Any],
    network: FrozenNetwork,
    train: Inputs,
    validation: Inputs,
    test: Inputs,
) -> Array:
    cls = registry.methods.load(name).cls
    method = cls(cls.Params(**params), TASK, lambda: network)
    method.fit(train, validation)
    return method.predict(test).score


def _their_gram(network: Any, train: Inputs, test: Inputs) -> Tensor:
    from pytorch_ood.detector import Gram

    encoder, (first, *rest) = network.module.encoder, inner_layers(network)
    head, layers = (
        nn.Sequential(encoder.neck, network.module.head),
        [nn.Sequential(encoder.stem, first), *rest],
    )
    detector = Gram(head, layers, 10, list(range(1, 11))).to("cpu")
    x, points = (network_input(one.x).split(256) for one in (train, test))
    detector.fit(list(zip(x, torch.tensor(train.y).split(256), strict=True)))
    return torch.cat([detector.predict(batch) for batch in points])


def _theirs(network: Any, train: Inputs, test: Inputs) -> dict[str, Callable[[], Tensor]]:
    from pytorch_ood import detector

    z, y, points, logits = map(
        torch.tensor, (train.embeddings, train.y, test.embeddings, test.logits)
    )
    head = network.module.head
    return {
        "mls": lambda: detector.MaxLogit(None).predict_logits(logits),
        "energy": lambda: detector.EnergyBased(None).predict_logits(logits),
        "mahalanobis": lambda: (
            detector.Mahalanobis(None).fit_features(z, y).predict_features(points)
        ),
        "knn": lambda: detector.KNN(None, k=50).fit_features(z, y).predict_features(points),
        "vim": lambda: (
            detector.ViM(None, z.shape[1] // 2, head.weight, torch.zeros(10))
            .fit_features(z, y)
            .predict_features(points)
        ),
        "react": lambda: (
            detector.ReAct(nn.Identity(), head).fit_feature_maps(z, y).predict_feature_maps(points)
        ),
    }


def _labelled(theirs: Callable[[], Tensor], logits: Tensor) -> Array:
    """Our methods return the closed-set label too, so theirs must find it as well."""
    logits.argmax(1)
    return theirs().numpy()


def compared(
    name: str,
    ours: Callable[[], Array],
    theirs: Callable[[], Tensor],
    train: Inputs,
    test: Inputs,
    rounds: int,
) -> Figure:
    """The labels of `test` say which samples are unknown."""
    scores: dict[int, Array] = {}

    def kept(side: int, work: Callable[[], Array]) -> None:
        scores[side] = work()

    labelled = partial(_labelled, theirs, torch.tensor(test.logits))
    our, other = side_by_side(partial(kept, 0, ours), partial(kept, 1, labelled), rounds=rounds)
    first, second = (roc_auc_score(test.y, np.nan_to_num(scores[side])) for side in (0, 1))
    detail = f"{1000 * median(our):,.2f} ms against {1000 * median(other):,.2f} ms; "
    detail += f"AUROC {first:.4f} against {second:.4f}"
    if overflowed := np.isinf(scores[1]).sum():
        detail += f"; {overflowed} of theirs overflow"
    work = f"`{name}`, fit on {len(train.y):,} and predict {len(test.y):,}"
    return Figure(work, "pytorch-ood's", ratios(other, our), at_least=1, detail=detail)


def post_hoc(where: Hardware, scratch: Path) -> Iterator[Figure]:
    network, data = cifar10_network(scratch), cifar10()
    network.mirror_average = False
    train, validation = (part.load() for part in data.splits(None))
    known, unknown = data.known.test.load().x, data.unknown("imagenet-resize").load().x
    for share, names in (
        (1, ("mls", "energy", "mahalanobis", "knn", "vim", "react")),
        (GRAM_SHARE, ("gram",)),
    ):
        half, count = TEST // 2 // share, TRAIN // share
        fit = inputs_of(network, train.x[:count], labels(train)[:count])
        held = inputs_of(network, validation.x[: count // 10], labels(validation)[: count // 10])
        test = inputs_of(
            network, np.concatenate([known[:half], unknown[:half]]), np.arange(2 * half) >= half
        )
        theirs = _theirs(network, fit, test) | {"gram": partial(_their_gram, network, fit, test)}
        for name in names:
            ours = partial(our_scores, name, {}, network, fit, held, test)
            yield compared(name, ours, theirs[name], fit, test, rounds=2 if name == "gram" else 7)
