"""AOSR's fit and OpenMax, on the logits of the real CIFAR-10 backbone."""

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

AUTHORS_STEPS, TIMED_STEPS = 46_890, 100
UNKNOWN = ("imagenet-crop", "imagenet-resize", "lsun-resize")
TASK = Task(10, (32, 32, 3), "fast", Recipe())


def _inputs(logits: Array, y: Array | None = None) -> Inputs:
    return Inputs({"logits": logits}, lambda: logits, np.empty(0) if y is None else y)


def cifar10_network(scratch: Path) -> FrozenNetwork:
    """The backbone that the cold run trains, or that an earlier run left in the cache."""
    words = "run", "--method", "softmax", "--dataset", "cifar10", "--seeds", measure.SEED
    measure.command(*OSR_BENCH, *words, "--results", scratch / "detectors")
    return osr_bench.load_model("cifar10/softmax", scratch / "detectors", device="cpu").network  # type: ignore[no-any-return]


@cache
def _logits(scratch: Path) -> dict[str, Inputs]:
    network, data = cifar10_network(scratch), cifar10()
    parts = {"train": data.known.train, "test": data.known.test}
    samples = {
        n: part.load() for n, part in (parts | {n: data.unknown(n) for n in UNKNOWN}).items()
    }
    return {
        n: _inputs(extract(network, s.x)["logits"], labels(s) if n in parts else None)
        for n, s in samples.items()
    }


def _f1(method: Method, sets: dict[str, Inputs]) -> Array:
    known = method.predict(sets["test"])
    decided = (evaluate(sets["test"].y, known, method.predict(sets[n]), 10, 0)[1] for n in UNKNOWN)
    return np.array([one["native"][0]["macro_f1"] for one in decided])


def aosr(where: Hardware, scratch: Path) -> Iterator[Figure]:
    sets = _logits(scratch)
    train = sets["train"]
    x, y = torch.tensor(train.logits), torch.tensor(train.y)
    auxiliary, weight = torch.rand(3 * len(x), 10), torch.rand(3 * len(x))
    head = torch.nn.Linear(10, 11)
    optimiser, unknown = torch.optim.Adam(head.parameters()), torch.full((len(auxiliary),), 10)

    def authors() -> None:
        """Every step evaluates all of S, to count n′, and trains on all of T and 32 of S."""
        for step in range(TIMED_STEPS):
            logits, batch = head(x), slice(32 * step, 32 * step + 32)
            mu = 0.05 * len(x) / (logits.argmax(1) == 10).sum().clamp(min=1)
            rejection = (
                weight * F.cross_entropy(head(auxiliary), unknown, reduction="none")
            ).mean()
            optimiser.zero_grad()
            (F.cross_entropy(logits[batch], y[batch]) + mu * rejection).backward()
            optimiser.step()

    default, converged = (
        Aosr(Aosr.Params(**p), TASK) for p in ({}, {"solver": "lbfgs", "steps": 1000})
    )
    ours, theirs = side_by_side(lambda: default.fit(train, train), authors)
    converged.fit(train, train)
    gap, scale = (
        np.abs(_f1(default, sets) - _f1(converged, sets)).max(),
        AUTHORS_STEPS / TIMED_STEPS,
    )
    yield Figure(
        "AOSR's fit on 50,000 samples, forest included",
        "the authors' schedule, without its forest",
        ratios(theirs, ours, scale),
        at_least=1000,
        detail=f"{median(ours):.2f} s against {median(theirs) * scale:,.0f} s; "
        f"F1 within {gap:.4f} of the converged head's",
    )


def openmax(where: Hardware, scratch: Path) -> Iterator[Figure]:
    from pytorch_ood.detector import OpenMax as Theirs

    sets = _logits(scratch)
    train, test = sets["train"], np.concatenate([sets[n].logits for n in ("test", *UNKNOWN)])

    def our_fit() -> None:
        method = OpenMax(OpenMax.Params(alpha=10, distance="eucos"), TASK)
        method.fit(train, train)
        method.predict(_inputs(test))

    def their_fit() -> None:
        detector = Theirs(None, tailsize=20, alpha=10)
        detector.fit_logits(torch.tensor(train.logits), torch.tensor(train.y))
        detector.predict_logits(torch.tensor(test))

    ours, theirs = side_by_side(our_fit, their_fit, rounds=3)
    yield Figure(
        "OpenMax, fit and 40,000 predictions",
        "pytorch-ood's",
        ratios(theirs, ours),
        at_least=100,
        detail=f"{median(ours):.3f} s against {median(theirs):.1f} s",
    )
