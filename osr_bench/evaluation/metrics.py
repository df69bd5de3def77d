"""Make decisions from predictions, and measure every metric on one unknown set."""

import numpy as np

from osr_bench.dataset import Array
from osr_bench.evaluation.definitions import Basis
from osr_bench.evaluation.operating import CALIBRATED, DECISIONS, NATIVE, RATES, OperatingPoint
from osr_bench.evaluation.ranking import Sweep
from osr_bench.evaluation.tallies import Tally
from osr_bench.method import Prediction

THRESHOLD_RULE = "lowest score that accepts 95% of the known validation samples"
NO_THRESHOLD_RULE = "none, as there are no validation samples"


def calibrate(validation_scores: Array, point: OperatingPoint = CALIBRATED) -> float:
    """Return the threshold above which scores are rejected. `point` must find enough scores."""
    return float(np.sort(validation_scores)[point.rank(len(validation_scores)) - 1])


def rejected(prediction: Prediction, decision: str, threshold: float) -> Array:
    """Flag the rejected samples. A method with no rule of its own always uses the threshold."""
    if decision == "native" and prediction.reject is not None:
        return prediction.reject
    return prediction.score > threshold


def confusion_matrix(
    y: Array,
    known: Prediction,
    unknown: Prediction,
    n_classes: int,
    decision: str,
    threshold: float,
) -> Array:
    """Count the true labels (rows) against the labels that a decision gives (columns).

    The label `n_classes` is the unknown class.
    """
    known_labels = np.where(rejected(known, decision, threshold), n_classes, known.label)
    unknown_labels = np.where(rejected(unknown, decision, threshold), n_classes, unknown.label)
    size = n_classes + 1
    pairs = np.concatenate([y * size + known_labels, n_classes * size + unknown_labels])
    return np.bincount(pairs, minlength=size * size).reshape(size, size)


def evaluate(
    y: Array, known: Prediction, unknown: Prediction, n_classes: int, threshold: float | None
) -> tuple[dict[str, float], dict[str, tuple[dict[str, float], Array]]]:
    """Return the metrics that need no decision, and each decision's metrics and confusion matrix.

    Without a threshold, only a method's own rule can decide.
    """
    by_decision = {}
    for decision in DECISIONS:
        if _can_decide(decision, known, threshold):
            counts = confusion_matrix(y, known, unknown, n_classes, decision, threshold or 0.0)
            tally = Tally.of_confusion(counts, is_recorded_decision=True)
            by_decision[decision] = _as_floats(tally.metrics(NATIVE)), counts
    return without_decision(NATIVE, y, known, unknown, n_classes), by_decision


def without_decision(
    point: OperatingPoint, y: Array, known: Prediction, unknown: Prediction, n_classes: int
) -> dict[str, float]:
    """Return the metrics that need no decision, with `point`'s share of unknowns."""
    all_accepted = Tally.at([np.inf], y, known, unknown, n_classes)
    sweep = Sweep.of(known.score, known.label == y, unknown.score)
    weight = point.weight(len(y) / len(unknown.label))
    return _as_floats(all_accepted.metrics(point, Basis.NO_REJECTION)) | sweep.metrics(weight)


def decided_at(
    point: OperatingPoint,
    y: Array,
    known: Prediction,
    unknown: Prediction,
    n_classes: int,
    threshold: float | None,
) -> dict[str, float]:
    """Return the metrics that need a decision, or nothing if `point`'s rule cannot decide."""
    if not _can_decide(point.decision, known, threshold):
        return {}

    def with_rejection_as_score(prediction: Prediction) -> Prediction:
        return Prediction(prediction.label, rejected(prediction, point.decision, threshold or 0.0))

    tally = Tally.at(
        [0], y, with_rejection_as_score(known), with_rejection_as_score(unknown), n_classes
    )
    return _as_floats(tally.metrics(point))


def curves(
    y: Array, known: Prediction, unknown: Prediction, n_classes: int, validation_scores: Array
) -> dict[str, dict[str, list[float]]]:
    """Return, for each rule with a threshold, the `RATES` that it reaches and its metrics there."""
    count = len(validation_scores)
    if not count:
        return {}
    ranks_by_rule = {rule: _reachable_ranks(rule, count) for rule in ("calibrated", "conformal")}
    all_ranks = sorted({rank for ranks in ranks_by_rule.values() for rank in ranks.values()})
    thresholds = np.sort(validation_scores)[np.array(all_ranks) - 1]
    metrics = Tally.at(thresholds, y, known, unknown, n_classes).metrics(CALIBRATED)
    by_rule = {}
    for rule, ranks in ranks_by_rule.items():
        positions = np.searchsorted(all_ranks, list(ranks.values()))
        curve = {name: values[positions].round(9).tolist() for name, values in metrics.items()}
        by_rule[rule] = {"accept": list(ranks), **curve}
    return by_rule


def _reachable_ranks(rule: str, count: int) -> dict[float, int]:
    """Return the threshold's rank for each of the `RATES` that `count` scores are enough for."""
    ranks = {rate: OperatingPoint(rule, rate).rank(count) for rate in RATES}
    return {rate: rank for rate, rank in ranks.items() if rank <= count}


def _can_decide(decision: str, known: Prediction, threshold: float | None) -> bool:
    uses_own_rule = decision == "native" and known.reject is not None
    return uses_own_rule or threshold is not None


def _as_floats(metrics: dict[str, Array]) -> dict[str, float]:
    """Unwrap the metrics of a tally that has a single threshold."""
    return {name: float(values.item()) for name, values in metrics.items()}
