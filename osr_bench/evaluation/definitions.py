"""Define every metric, as one function with its description.

To add a metric, write a function here under `@_metric`. Its name is what `--metric` takes, and its
value must lie between 0 and 1. New records store the metric, and older records get it from their
predictions. Tables, the leaderboard and `--help` list the metrics in the order of this file.

`table` and `--help` import this module and must start without NumPy, so a function that needs
NumPy imports it itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from osr_bench.dataset import Array
    from osr_bench.evaluation.ranking import Sweep
    from osr_bench.evaluation.tallies import Tally

Function = TypeVar("Function", bound=Callable[..., Any])


class Basis(Enum):
    """The counts that a metric's function is given. All metrics of a basis share one count."""

    SWEEP = auto()  # a `Sweep` over every threshold
    DECISION = auto()  # a `Tally` of the samples that a decision accepts
    NO_REJECTION = auto()  # a `Tally` in which every sample is accepted


@dataclass(frozen=True)
class Metric:
    """A metric's description and the function that computes it.

    Attributes:
        title: The metric's name in tables.
        meaning: A short explanation, for the docs and the leaderboard.
        function: The function that computes the metric from the counts that `basis` names.
        basis: The kind of counts that the function is given.
        weighted: Whether the metric depends on the share of unknowns among the samples. If so, the
            function's second argument is the number of known samples that an unknown counts for.
        higher_is_better: Whether the best method has the highest value.
    """

    title: str
    meaning: str
    function: Callable[..., Any]
    basis: Basis = Basis.SWEEP
    weighted: bool = False
    higher_is_better: bool = True

    @property
    def needs_decision(self) -> bool:
        return self.basis is Basis.DECISION

    def value(self, counts: Sweep | Tally, weight: float | Array) -> Any:
        """Compute the metric. An unknown sample counts for `weight` known samples."""
        return self.function(counts, weight) if self.weighted else self.function(counts)


METRICS: dict[str, Metric] = {}


def compute(basis: Basis, counts: Sweep | Tally, weight: float | Array) -> dict[str, Any]:
    """Return the value of every metric that has this basis, by the metric's name."""
    of_basis = {name: metric for name, metric in METRICS.items() if metric.basis is basis}
    return {name: metric.value(counts, weight) for name, metric in of_basis.items()}


def _metric(
    title: str,
    meaning: str,
    basis: Basis = Basis.SWEEP,
    *,
    weighted: bool = False,
    higher_is_better: bool = True,
) -> Callable[[Function], Function]:
    """Add the decorated function to `METRICS` under its own name. `Metric` explains the rest."""

    def register(function: Function) -> Function:
        metric = Metric(title, meaning, function, basis, weighted, higher_is_better)
        METRICS[function.__name__] = metric
        return function

    return register


@_metric(
    "Macro-F1", "mean F1 of the known classes and the unknown class", Basis.DECISION, weighted=True
)
def macro_f1(tally: Tally, weight: Array) -> Array:
    """Return the mean F1. An absent class that is never predicted scores 0, as in scikit-learn."""
    import numpy as np

    true_plus_predicted = tally.true + tally.known + weight[..., None] * tally.unknown
    known_f1 = 2 * tally.correct / np.where(true_plus_predicted > 0, true_plus_predicted, 1)
    caught = tally.rejected_unknown
    unknown_true_plus_predicted = (
        weight * (tally.unknown_count + caught) + tally.known_count - tally.accepted_known
    )
    unknown_f1 = 2 * weight * caught / unknown_true_plus_predicted
    return tally.mean_over_classes(known_f1, unknown_f1)


@_metric(
    "Open-set accuracy",
    "share of all samples that get their own class, or are rightly rejected",
    Basis.DECISION,
    weighted=True,
)
def open_set_accuracy(tally: Tally, weight: Array) -> Array:
    right: Array = tally.correct.sum(axis=-1) + weight * tally.rejected_unknown
    return right / (tally.known_count + weight * tally.unknown_count)


@_metric("Known recall", "share of known samples accepted", Basis.DECISION)
def known_recall(tally: Tally) -> Array:
    return tally.accepted_known / tally.known_count


@_metric("Unknown recall", "share of unknown samples rejected", Basis.DECISION)
def unknown_recall(tally: Tally) -> Array:
    return tally.rejected_unknown / tally.unknown_count


@_metric(
    "Never-reject floor",
    "macro-F1 of the same classifier with rejection off",
    Basis.NO_REJECTION,
    weighted=True,
)
def floor(tally: Tally, weight: Array) -> Array:
    return macro_f1(tally, weight)


@_metric("Closed-set accuracy", "on known samples, with rejection off")
def accuracy(sweep: Sweep) -> float:
    return float(sweep.correct[-1] / sweep.known[-1])


@_metric("AUROC", "chance that an unknown outscores a known sample; ties count half")
def auroc(sweep: Sweep) -> float:
    return _area(sweep.unknown_rate, sweep.known_rate)


@_metric("AUPR-in", "average precision with known samples positive", weighted=True)
def aupr_in(sweep: Sweep, weight: float) -> float:
    return _average_precision(sweep.known, weight * sweep.unknown)


@_metric("AUPR-out", "average precision with unknown samples positive", weighted=True)
def aupr_out(sweep: Sweep, weight: float) -> float:
    return _average_precision(weight * sweep.rejected_unknown, sweep.rejected_known)


@_metric(
    "AUPR-in (trapezoid)",
    "area under the precision-recall curve with known samples positive",
    weighted=True,
)
def aupr_in_trapezoid(sweep: Sweep, weight: float) -> float:
    return _precision_recall_area(sweep.known, weight * sweep.unknown)


@_metric(
    "AUPR-out (trapezoid)",
    "area under the precision-recall curve with unknown samples positive",
    weighted=True,
)
def aupr_out_trapezoid(sweep: Sweep, weight: float) -> float:
    return _precision_recall_area(weight * sweep.rejected_unknown, sweep.rejected_known)


@_metric(
    "FPR95 (known positive)",
    "share of unknowns accepted when 95% of known samples are",
    higher_is_better=False,
)
def fpr95_known_positive(sweep: Sweep) -> float:
    return _fpr95(sweep.known, sweep.unknown)


@_metric(
    "FPR95 (unknown positive)",
    "share of known samples rejected when 95% of unknowns are",
    higher_is_better=False,
)
def fpr95_unknown_positive(sweep: Sweep) -> float:
    return _fpr95(sweep.rejected_unknown, sweep.rejected_known)


@_metric("OSCR", "area under correct classification against unknowns accepted")
def oscr(sweep: Sweep) -> float:
    return _area(sweep.unknown_rate, sweep.correct_rate)


@_metric(
    "AURC",
    "area under the share of failures among the accepted samples, against the share accepted",
    weighted=True,
    higher_is_better=False,
)
def aurc(sweep: Sweep, weight: float) -> float:
    """Return the area under a curve that is level until the lowest score is accepted."""
    import numpy as np

    accepted = sweep.known + weight * sweep.unknown
    risk = 1 - sweep.correct[1:] / accepted[1:]
    return _area(accepted / accepted[-1], np.concatenate([risk[:1], risk]))


@_metric(
    "AUGRC",
    "area under the share of failures among all samples, against the share accepted",
    weighted=True,
    higher_is_better=False,
)
def augrc(sweep: Sweep, weight: float) -> float:
    """Return the area of Traub et al. (2024). A failure is accepted, and unknown or mislabelled."""
    accepted = sweep.known + weight * sweep.unknown
    return _area(accepted / accepted[-1], (accepted - sweep.correct) / accepted[-1])


def _area(x: Array, y: Array) -> float:
    """Return the area under a curve by the trapezoid rule."""
    return float(((x[1:] - x[:-1]) * (y[1:] + y[:-1])).sum() / 2)


# In the functions below, `true` and `false` are the rising counts of true and false positives.


def _average_precision(true: Array, false: Array) -> float:
    return float(((true[1:] - true[:-1]) * true[1:] / (true + false)[1:]).sum() / true[-1])


def _precision_recall_area(true: Array, false: Array) -> float:
    """Return the area under a curve that starts at a precision of 1, as scikit-learn's does."""
    import numpy as np

    precision = np.concatenate([[1], true[1:] / (true + false)[1:]])
    return _area(true / true[-1], precision)


def _fpr95(true: Array, false: Array) -> float:
    """Return the false positive rate where the true positive rate first reaches 95%."""
    reaches_95_percent = 20 * true >= 19 * true[-1]
    return float(false[reaches_95_percent.argmax()] / false[-1])
