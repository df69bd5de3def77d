"""Time AOSR's fit and OpenMax, on the logits of the real CIFAR-10 backbone."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import torch
import torch.nn.functional as F

import osr_bench
from benchmarks import measure
from benchmarks.measure import OSR_BENCH, Figure, labels, ratios, side_by_side
from benchmarks.training import cifar10
from osr_bench.dataset import Array
from osr_bench.evaluation.metrics import evaluate
from osr_bench.method import Inputs, Method, Task
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract
from osr_bench_methods.aosr import Aosr
from osr_bench_methods.openmax import OpenMax

AUTHORS_STEPS = 46_890  # AOSR's authors train their head for this many steps.
TIMED_STEPS = 100
UNKNOWN = ("imagenet-crop", "imagenet-resize", "lsun-resize")
TASK = Task(10, (32, 32, 3), "fast", Recipe())


def _inputs(logits: Array, y: Array | None = None) -> Inputs:
    return Inputs({"logits": logits}, lambda: logits, np.empty(0) if y is None else y)


def cifar10_network(scratch: Path) -> FrozenNetwork:
    """Return the backbone that the cold run trains, or that an earlier run left in the cache."""
    words = "run", "--method", "softmax", "--dataset", "cifar10", "--seeds", measure.SEED
    measure.command(*OSR_BENCH, *words, "--results", scratch / "detectors")
    return osr_bench.load_model("cifar10/softmax", scratch / "detectors", device="cpu").network  # type: ignore[no-any-return]


@cache
def _logits(scratch: Path) -> dict[str, Inputs]:
    """Return the logits of the training set, the test set and each unknown set, by their names."""
    network = cifar10_network(scratch)
    data = cifar10()
    sets = {}
    for name, part in {"train": data.known.train, "test": data.known.test}.items():
        samples = part.load()
        sets[name] = _inputs(extract(network, samples.x)["logits"], labels(samples))
    for name in UNKNOWN:
        sets[name] = _inputs(extract(network, data.unknown(name).load().x)["logits"])
    return sets


def _f1(method: Method, sets: dict[str, Inputs]) -> Array:
    """Return the method's native macro-F1 on each unknown set."""
    known = method.predict(sets["test"])
    values = []
    for name in UNKNOWN:
        _, decisions = evaluate(sets["test"].y, known, method.predict(sets[name]), 10, 0)
        metrics, _ = decisions["native"]
        values.append(metrics["macro_f1"])
    return np.array(values)


def aosr(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    sets = _logits(scratch)
    train = sets["train"]
    x, y = torch.tensor(train.logits), torch.tensor(train.y)
    auxiliary = torch.rand(3 * len(x), 10)
    weight = torch.rand(3 * len(x))
    head = torch.nn.Linear(10, 11)
    optimiser = torch.optim.Adam(head.parameters())
    unknown_labels = torch.full((len(auxiliary),), 10)

    def authors_steps() -> None:
        """Take a few steps of the authors' schedule.

        In the paper's terms, every step evaluates all of the training set S to count n′, and trains
        on all of the auxiliary set T and on 32 samples of S.
        """
        for step in range(TIMED_STEPS):
            logits = head(x)
            batch = slice(32 * step, 32 * step + 32)
            mu = 0.05 * len(x) / (logits.argmax(1) == 10).sum().clamp(min=1)
            losses = F.cross_entropy(head(auxiliary), unknown_labels, reduction="none")
            rejection = (weight * losses).mean()
            optimiser.zero_grad()
            (F.cross_entropy(logits[batch], y[batch]) + mu * rejection).backward()
            optimiser.step()

    default = Aosr(Aosr.Params(), TASK)
    converged = Aosr(Aosr.Params(solver="lbfgs", steps=1000), TASK)
    our_seconds, their_seconds = side_by_side(lambda: default.fit(train, train), authors_steps)
    converged.fit(train, train)
    gap = np.abs(_f1(default, sets) - _f1(converged, sets)).max()
    scale = AUTHORS_STEPS / TIMED_STEPS
    yield Figure(
        "AOSR's fit on 50,000 samples, forest included",
        "the authors' schedule, without its forest",
        ratios(their_seconds, our_seconds, scale),
        at_least=1000,
        detail=f"{median(our_seconds):.2f} s against {median(their_seconds) * scale:,.0f} s; "
        f"F1 within {gap:.4f} of the converged head's",
    )


def openmax(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    from pytorch_ood.detector import OpenMax as TheirOpenMax

    sets = _logits(scratch)
    train = sets["train"]
    test = np.concatenate([sets[name].logits for name in ("test", *UNKNOWN)])

    def our_fit() -> None:
        method = OpenMax(OpenMax.Params(alpha=10, distance="eucos"), TASK)
        method.fit(train, train)
        method.predict(_inputs(test))

    def their_fit() -> None:
        detector = TheirOpenMax(None, tailsize=20, alpha=10)
        detector.fit_logits(torch.tensor(train.logits), torch.tensor(train.y))
        detector.predict_logits(torch.tensor(test))

    our_seconds, their_seconds = side_by_side(our_fit, their_fit, rounds=3)
    yield Figure(
        "OpenMax, fit and 40,000 predictions",
        "pytorch-ood's",
        ratios(their_seconds, our_seconds),
        at_least=100,
        detail=f"{median(our_seconds):.3f} s against {median(their_seconds):.1f} s",
    )
