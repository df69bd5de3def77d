"""Time the post-hoc methods against pytorch-ood's, on the same CIFAR-10 network and samples."""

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
from osr_bench.dataset import Array, Samples
from osr_bench.method import Inputs
from osr_bench.networks import inner_layers
from osr_bench.training.batches import network_input
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract

TRAIN_SAMPLES = 20_000
TEST_SAMPLES = 4000  # Half of the test samples are from ImageNet-resize.
GRAM_DIVISOR = 4  # Gram reads every image again, so it gets only a quarter of the samples.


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
    """Fit one of our methods, and return its scores of the test samples."""
    cls = registry.methods.load(name).cls
    method = cls(cls.Params(**params), TASK, lambda: network)
    method.fit(train, validation)
    return method.predict(test).score


def _their_gram(network: Any, train: Inputs, test: Inputs) -> Tensor:
    from pytorch_ood.detector import Gram

    classifier = network.module.model
    encoder = classifier.encoder
    first_layer, *later_layers = inner_layers(network)
    head = nn.Sequential(encoder.neck, classifier.head)
    layers = [nn.Sequential(encoder.stem, first_layer), *later_layers]
    detector = Gram(head, layers, 10, list(range(1, 11))).to("cpu")
    train_batches = network_input(train.x).split(256)
    test_batches = network_input(test.x).split(256)
    detector.fit(list(zip(train_batches, torch.tensor(train.y).split(256), strict=True)))
    return torch.cat([detector.predict(batch) for batch in test_batches])


def _their_scorers(network: Any, train: Inputs, test: Inputs) -> dict[str, Callable[[], Tensor]]:
    """Return functions that fit pytorch-ood's detectors and score `test`, by our methods' names."""
    from pytorch_ood import detector

    z, y = torch.tensor(train.embeddings), torch.tensor(train.y)
    test_z, logits = torch.tensor(test.embeddings), torch.tensor(test.logits)
    head = network.module.model.head
    return {
        "mls": lambda: detector.MaxLogit(None).predict_logits(logits),
        "energy": lambda: detector.EnergyBased(None).predict_logits(logits),
        "mahalanobis": lambda: (
            detector.Mahalanobis(None).fit_features(z, y).predict_features(test_z)
        ),
        "knn": lambda: detector.KNN(None, k=50).fit_features(z, y).predict_features(test_z),
        "vim": lambda: (
            detector.ViM(None, z.shape[1] // 2, head.weight, torch.zeros(10))
            .fit_features(z, y)
            .predict_features(test_z)
        ),
        "react": lambda: (
            detector.ReAct(nn.Identity(), head).fit_feature_maps(z, y).predict_feature_maps(test_z)
        ),
    }


def compared(
    name: str,
    our_scorer: Callable[[], Array],
    their_scorer: Callable[[], Tensor],
    train: Inputs,
    test: Inputs,
    rounds: int,
) -> Figure:
    """Return the speed of our method against pytorch-ood's, with the AUROC of both.

    The labels of `test` say which samples are unknown.
    """
    logits = torch.tensor(test.logits)
    scores: dict[str, Array] = {}

    def run_ours() -> None:
        scores["ours"] = our_scorer()

    def run_theirs() -> None:
        logits.argmax(1)  # Our methods return the closed-set label too, so theirs must find it.
        scores["theirs"] = their_scorer().numpy()

    our_seconds, their_seconds = side_by_side(run_ours, run_theirs, rounds=rounds)
    our_auroc = roc_auc_score(test.y, np.nan_to_num(scores["ours"]))
    their_auroc = roc_auc_score(test.y, np.nan_to_num(scores["theirs"]))
    our_ms, their_ms = 1000 * median(our_seconds), 1000 * median(their_seconds)
    detail = f"{our_ms:,.2f} ms against {their_ms:,.2f} ms; "
    detail += f"AUROC {our_auroc:.4f} against {their_auroc:.4f}"
    if overflowed := np.isinf(scores["theirs"]).sum():
        detail += f"; {overflowed} of theirs overflow"
    work = f"`{name}`, fit on {len(train.y):,} and predict {len(test.y):,}"
    speed_ups = ratios(their_seconds, our_seconds)
    return Figure(work, "pytorch-ood's", speed_ups, at_least=1, detail=detail)


def post_hoc(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    network = cifar10_network(scratch)
    network.mirror_average = False
    data = cifar10()
    train_samples, validation_samples = (part.load() for part in data.splits(None))
    known = data.known.test.load().x
    unknown = data.unknown("imagenet-resize").load().x

    def first_inputs(samples: Samples, count: int) -> Inputs:
        return inputs_of(network, samples.x[:count], labels(samples)[:count])

    for divisor, names in (
        (1, ("mls", "energy", "mahalanobis", "knn", "vim", "react")),
        (GRAM_DIVISOR, ("gram",)),
    ):
        train_count = TRAIN_SAMPLES // divisor
        train = first_inputs(train_samples, train_count)
        validation = first_inputs(validation_samples, train_count // 10)
        half = TEST_SAMPLES // 2 // divisor
        is_unknown = np.arange(2 * half) >= half
        test = inputs_of(network, np.concatenate([known[:half], unknown[:half]]), is_unknown)
        their_scorers = _their_scorers(network, train, test)
        their_scorers["gram"] = partial(_their_gram, network, train, test)
        for name in names:
            our_scorer = partial(our_scores, name, {}, network, train, validation, test)
            rounds = 2 if name == "gram" else 7
            yield compared(name, our_scorer, their_scorers[name], train, test, rounds)
