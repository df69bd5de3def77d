"""Decisions, and every metric of one unknown set."""

import numpy as np

from osr_bench.dataset import Array
from osr_bench.evaluation.definitions import DECISIONS
from osr_bench.evaluation.operating import CALIBRATED, NATIVE, RATES, RULES, OperatingPoint
from osr_bench.evaluation.ranking import Sweep
from osr_bench.evaluation.tallies import Tally
from osr_bench.method import Prediction

THRESHOLD_RULE = "lowest score that accepts 95% of the known validation samples"
NO_THRESHOLD_RULE = "none, as there are no validation samples"


def calibrate(validation_scores: Array, point: OperatingPoint = CALIBRATED) -> float:
    """Scores above the result are rejected. There must be enough of them for `point`."""
    return float(np.sort(validation_scores)[point.rank(len(validation_scores)) - 1])


def rejected(prediction: Prediction, decision: str, threshold: float) -> Array:
    if decision == "native" and prediction.reject is not None:
        return prediction.reject
    return prediction.score > threshold


def confusion(y: Array, known: Array, unknown: Array, n_classes: int) -> Array:
    """Counts of true (rows) against predicted labels. Label `n_classes` is the unknown class."""
    size = n_classes + 1
    pairs = np.concatenate([y * size + known, n_classes * size + unknown])
    return np.bincount(pairs, minlength=size * size).reshape(size, size)


def macro_f1(counts: Array) -> float:
    """A class that is neither present nor predicted scores 0, as in scikit-learn."""
    return float(np.mean(2 * counts.diagonal() / np.maximum(counts.sum(0) + counts.sum(1), 1)))


def confusion_when(
    y: Array,
    known: Prediction,
    unknown: Prediction,
    n_classes: int,
    decision: str,
    threshold: float,
) -> Array:
    labels = (
        np.where(rejected(p, decision, threshold), n_classes, p.label) for p in (known, unknown)
    )
    return confusion(y, next(labels), next(labels), n_classes)


def evaluate(
    y: Array, known: Prediction, unknown: Prediction, n_classes: int, threshold: float | None
) -> tuple[dict[str, float], dict[str, tuple[dict[str, float], Array]]]:
    """The metrics that need no decision; and for each decision, its metrics and confusion.

    Without a threshold, only a method's own rule can decide.
    """
    common = undecided(NATIVE, y, known, unknown, n_classes)
    decided = {}
    for decision in DECISIONS if threshold is not None else DECISIONS[: known.reject is not None]:
        counts = confusion_when(y, known, unknown, n_classes, decision, threshold or 0.0)
        metrics = {
            "macro_f1": macro_f1(counts),
            "known_recall": float(counts[:-1, :-1].sum() / len(y)),
            "unknown_recall": float(counts[-1, -1] / len(unknown.label)),
        }
        decided[decision] = metrics, counts
    return common, decided


def undecided(
    point: OperatingPoint, y: Array, known: Prediction, unknown: Prediction, n_classes: int
) -> dict[str, float]:
    """The metrics that need no decision, with `point`'s share of unknowns."""
    weight, correct = point.weight(len(y) / len(unknown.label)), known.label == y
    floor = Tally.at([np.inf], y, known, unknown, n_classes).metrics(point)["macro_f1"]
    found = Sweep.of(known.score, correct, unknown.score).metrics(weight)
    return {"accuracy": float(correct.mean()), "floor": float(floor[0]), **found}


def decided_at(
    point: OperatingPoint,
    y: Array,
    known: Prediction,
    unknown: Prediction,
    n_classes: int,
    threshold: float | None,
) -> dict[str, float]:
    """The others. Without a threshold, only a method's own rule has any."""
    if threshold is None and (point.decision != "native" or known.reject is None):
        return {}
    ours, theirs = (
        Prediction(one.label, rejected(one, point.decision, threshold or 0.0))
        for one in (known, unknown)
    )
    found = Tally.at([0], y, ours, theirs, n_classes).metrics(point)
    return {name: float(values[0]) for name, values in found.items()}


def curves(
    y: Array, known: Prediction, unknown: Prediction, n_classes: int, validation_scores: Array
) -> dict[str, dict[str, list[float]]]:
    """For each rule with a threshold, the usual rates that it can reach, and its metrics there."""
    if not (count := len(validation_scores)):
        return {}
    ranks = {
        rule: {r: rank for r in RATES if (rank := OperatingPoint(rule, r).rank(count)) <= count}
        for rule in RULES[1:]
    }
    every = sorted({rank for of_rule in ranks.values() for rank in of_rule.values()})
    thresholds = np.sort(validation_scores)[np.array(every) - 1]
    metrics = Tally.at(thresholds, y, known, unknown, n_classes).metrics(CALIBRATED)
    return {
        rule: {"accept": list(of_rule)}
        | {
            name: values[np.searchsorted(every, list(of_rule.values()))].round(9).tolist()
            for name, values in metrics.items()
        }
        for rule, of_rule in ranks.items()
    }
