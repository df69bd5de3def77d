"""Describe what a figure shows, as plain lines.

`drawing.py` draws a chart for a paper, and the site's `svg.py` draws it for a web page.
"""

from dataclasses import dataclass, field

import numpy as np

from osr_bench.dataset import Array
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.ranking import Sweep
from osr_bench.evaluation.tallies import Tally
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

CURVE_POINTS = 150
F1_RATES = np.linspace(0.5, 1, 101)  # F1 is drawn at these shares of known samples accepted.
# This is the palette of Okabe and Ito.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
RUN_TITLES = {"roc": "ROC", "oscr": "OSCR", "f1": "F1 against acceptance (its peak is an oracle)"}
AXES = {
    "roc": ("unknowns accepted", "known samples accepted"),
    "oscr": ("unknowns accepted", "known samples accepted and correct"),
    "f1": ("known samples accepted", "macro-F1"),
}

Dot = tuple[float, float]


@dataclass(frozen=True)
class Series:
    """One line of a chart."""

    label: str
    x: Array
    y: Array
    dot: Dot | None = None  # The dot marks where the decision lies.
    filled: bool = False  # A filled series is a grey area behind the other series.
    spread: Array | None = None  # If given, each point is marked, with a bar of this half-length.


@dataclass
class Chart:
    """One pair of axes with its lines.

    Attributes:
        square: Whether both axes run from 0 to 1.
        decision_label: The legend's text for the traces' dots, or for the threshold's line.
        threshold: Where to draw a vertical line.
        ticks: The x axis's labels by their positions, to replace the automatic labels.
        logarithmic: Whether the x axis is logarithmic.
    """

    title: str
    xlabel: str
    ylabel: str
    traces: list[Series] = field(default_factory=list)
    square: bool = False
    decision_label: str = ""
    threshold: float | None = None
    ticks: dict[float, str] = field(default_factory=dict)
    logarithmic: bool = False


def sweep(saved: Predictions, set_name: str) -> Sweep:
    """Return the sweep of every threshold over the known test samples and one unknown set."""
    return Sweep.of(saved.known.score, saved.known.label == saved.y, saved.unknown[set_name].score)


def f1_curve(saved: Predictions, set_name: str, n_classes: int, point: OperatingPoint) -> Array:
    """Return two rows: the shares of known samples that thresholds accept, and the macro-F1."""
    thresholds = np.sort(saved.known.score)[np.ceil(F1_RATES * len(saved.y)).astype(int) - 1]
    tally = Tally.at(thresholds, saved.y, saved.known, saved.unknown[set_name], n_classes)
    metrics = tally.metrics(point)
    return np.stack([metrics["known_recall"], metrics["macro_f1"]])


def run_charts(record: Record, saved: Predictions, point: OperatingPoint) -> dict[str, Chart]:
    """Return a run's charts of scores, ROC, OSCR and F1, which all mark the same decision."""
    point = point.for_method(own_rule=record.own_rule)
    n_classes = len(record.spec.dataset.classes)
    roc = Chart(RUN_TITLES["roc"], *AXES["roc"], square=True, decision_label=point.rule)
    oscr = Chart(RUN_TITLES["oscr"], *AXES["oscr"], square=True)
    f1 = Chart(RUN_TITLES["f1"], *AXES["f1"], decision_label=point.rule)
    for name, cell in record.cells.items():
        accepted, correct, unknown = _thinned_rates(sweep(saved, name))
        roc_dot = f1_dot = None
        if decided := saved.decided_metrics_at(point, name, n_classes):
            roc_dot = 1 - decided["unknown_recall"], decided["known_recall"]
            f1_dot = decided["known_recall"], decided["macro_f1"]
        areas = cell.metrics
        roc.traces.append(Series(f"{name} ({areas['auroc']:.3f})", unknown, accepted, roc_dot))
        oscr.traces.append(Series(f"{name} ({areas['oscr']:.3f})", unknown, correct))
        rates, macro_f1 = f1_curve(saved, name, n_classes, point)
        f1.traces.append(Series(name, rates, macro_f1, f1_dot))
    return {"scores": _histogram(saved, point), "roc": roc, "oscr": oscr, "f1": f1}


def _thinned_rates(thresholds: Sweep) -> tuple[Array, Array, Array]:
    """Return a sweep's rates at points that are evenly spaced along the ROC, so corners stay."""
    accepted, correct, unknown = thresholds.rates()
    distance = accepted + unknown
    indices = np.searchsorted(distance, np.linspace(0, 2, CURVE_POINTS))
    indices = np.unique(indices.clip(max=len(distance) - 1))
    return accepted[indices], correct[indices], unknown[indices]


def _histogram(saved: Predictions, point: OperatingPoint) -> Chart:
    """Return the histograms of the known and the unknown sets' scores.

    A method's own rule need not be a threshold on its score, so the native decision gets no line.
    """
    scores = [("known", saved.known.score)]
    scores += [(name, prediction.score) for name, prediction in saved.unknown.items()]
    low, high = np.quantile(np.concatenate([score for _, score in scores]), [0.002, 0.998])
    edges = np.histogram_bin_edges([low, high], 50)
    chart = Chart("Scores", "unknown score", "share of the set", decision_label=point.rule)
    if point.decision != "native":
        chart.threshold = saved.threshold(point)
    for index, (name, score) in enumerate(scores):
        shares = np.histogram(score.clip(low, high), edges)[0] / len(score)
        outline = edges.repeat(2), np.pad(shares.repeat(2), 1)
        chart.traces.append(Series(name, *outline, filled=index == 0))
    return chart
