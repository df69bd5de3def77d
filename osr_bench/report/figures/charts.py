"""What a figure shows, as plain lines. `figures` draws them for a paper, and the site as SVG."""

from dataclasses import dataclass, field

import numpy as np

from osr_bench.dataset import Array
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.ranking import Sweep
from osr_bench.evaluation.tallies import Tally
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

CURVE_POINTS = 150
ACCEPTED = np.linspace(0.5, 1, 101)  # the shares of known samples at which F1 is drawn
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito
AXES = {
    "roc": ("unknowns accepted", "known samples accepted"),
    "oscr": ("unknowns accepted", "known samples accepted and correct"),
    "f1": ("known samples accepted", "macro-F1"),
}

Dot = tuple[float, float]


@dataclass(frozen=True)
class Series:
    label: str
    x: Array
    y: Array
    dot: Dot | None = None  # where the decision lies
    filled: bool = False  # in grey, below the others


@dataclass
class Chart:
    title: str
    xlabel: str
    ylabel: str
    traces: list[Series] = field(default_factory=list)
    square: bool = False  # both axes run from 0 to 1
    dots: str = ""  # what they are
    threshold: float | None = None  # a vertical line, which `dots` then names
    ticks: dict[float, str] = field(default_factory=dict)  # of x, if not the usual ones


def sweep(saved: Predictions, name: str) -> Sweep:
    return Sweep.of(saved.known.score, saved.known.label == saved.y, saved.unknown[name].score)


def f1_curve(saved: Predictions, name: str, classes: int, point: OperatingPoint) -> Array:
    """The shares of known samples that thresholds accept, and the macro-F1 there."""
    thresholds = np.sort(saved.known.score)[np.ceil(ACCEPTED * len(saved.y)).astype(int) - 1]
    tally = Tally.at(thresholds, saved.y, saved.known, saved.unknown[name], classes)
    found = tally.metrics(point)
    return np.stack([found["known_recall"], found["macro_f1"]])


def of_run(record: Record, saved: Predictions, asked: OperatingPoint) -> dict[str, Chart]:
    """All of them mark one and the same decision."""
    point, classes = asked.for_method(own_rule=record.own_rule), len(record.spec.dataset.classes)
    titles = {"roc": "ROC", "oscr": "OSCR", "f1": "F1 against acceptance (its peak is an oracle)"}
    charts = {
        kind: Chart(title, *AXES[kind], square=kind != "f1", dots=point.rule * (kind != "oscr"))
        for kind, title in titles.items()
    }
    for name, cell in record.cells.items():
        accepted, correct, unknown = sweep(saved, name).rates()
        path = accepted + unknown  # thinned evenly along the curve, so that corners stay
        steps = np.searchsorted(path, np.linspace(0, 2, CURVE_POINTS))
        kept = np.unique(steps.clip(max=len(path) - 1))
        at = saved.decided(point, name, classes)
        on_roc = (1 - at["unknown_recall"], at["known_recall"]) if at else None
        on_f1 = (at["known_recall"], at["macro_f1"]) if at else None
        auroc, oscr = (f"{name} ({cell.metrics[metric]:.3f})" for metric in ("auroc", "oscr"))
        charts["roc"].traces.append(Series(auroc, unknown[kept], accepted[kept], on_roc))
        charts["oscr"].traces.append(Series(oscr, unknown[kept], correct[kept]))
        x, y = f1_curve(saved, name, classes, point)
        charts["f1"].traces.append(Series(name, x, y, on_f1))
    return {"scores": _histogram(saved, point), **charts}


def _histogram(saved: Predictions, point: OperatingPoint) -> Chart:
    """A method's own rule need not be a threshold on its score, so it gets no line."""
    sets = [("known", saved.known), *saved.unknown.items()]
    low, high = np.quantile(np.concatenate([one.score for _, one in sets]), [0.002, 0.998])
    edges = np.histogram_bin_edges([low, high], 50)
    chart = Chart("Scores", "unknown score", "share of the set", dots=point.rule)
    chart.threshold = None if point.decision == "native" else saved.threshold(point)
    for at, (name, one) in enumerate(sets):
        shares = np.histogram(one.score.clip(low, high), edges)[0] / len(one.score)
        steps = edges.repeat(2), np.pad(shares.repeat(2), 1)
        chart.traces.append(Series(name, *steps, filled=not at))
    return chart
