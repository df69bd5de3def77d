"""The figures of one run, from its per-sample predictions."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from osr_bench.dataset import Array
from osr_bench.evaluation.metrics import confusion_when, macro_f1
from osr_bench.evaluation.ranking import Sweep
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

CURVE_POINTS = 300
LABELLED_CLASSES = 25  # larger confusion matrices have no names or counts
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]  # Okabe and Ito
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "legend.frameon": False,
    "text.parse_math": False,  # a class may be called $x$
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "osr-bench",
}


def draw(
    record: Record, predictions: Predictions, format: str, decision: str, *, training: bool = True
) -> dict[str, bytes]:
    """Each figure's file, by its name."""
    files = {}
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plots = _PLOTS | ({"training": _training} if training and record.curve else {})
        for name, plot in plots.items():
            figure = Figure(figsize=(4.2, 3.2), layout="constrained")
            plot(figure.subplots(), record, predictions)
            files[name] = _saved(figure, format)
        for index, name in enumerate(record.cells):
            if decision not in record.cells[name].decisions:
                continue  # the record is older than this decision, or has no threshold
            figure = Figure(figsize=(4.2, 4), layout="constrained")
            _confusion(figure.subplots(), record, predictions, name, decision)
            files[f"confusion-{index + 1}"] = _saved(figure, format)
    return files


def _saved(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    figure.savefig(file, format=format, dpi=200, metadata=undated)
    return file.getvalue()


def _scores(predictions: Predictions) -> Array:
    return np.concatenate([p.score for p in (predictions.known, *predictions.unknown.values())])


def _legend(axes: Axes, labels: list[str]) -> None:
    """By position, since matplotlib drops labels that start with an underscore."""
    legend = axes.legend([*axes.patches, *axes.lines], ["x"] * len(labels), fontsize=8)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _threshold_line(axes: Axes, record: Record) -> list[str]:
    """Returns its entry in the legend."""
    if record.threshold is None:
        return []
    axes.axvline(record.threshold, color="black", linestyle=":", linewidth=1)
    return ["calibrated threshold"]


def _histogram(axes: Axes, record: Record, predictions: Predictions) -> None:
    low, high = np.quantile(_scores(predictions), [0.002, 0.998])
    edges = np.histogram_bin_edges([low, high], 50)
    for index, one in enumerate([predictions.known, *predictions.unknown.values()]):
        shares = np.histogram(one.score.clip(low, high), edges)[0] / len(one.score)
        axes.stairs(shares, edges, fill=not index, color=f"C{index - 1}" if index else "#c8ccd2")
    axes.set(xlabel="unknown score", ylabel="share of the set", title="Scores")
    _legend(axes, ["known", *predictions.unknown, *_threshold_line(axes, record)])


def _curves(axes: Axes, record: Record, predictions: Predictions, metric: str) -> None:
    known = predictions.known
    for one in predictions.unknown.values():
        accepted, correct, unknown = Sweep.of(
            known.score, known.label == predictions.y, one.score
        ).rates()
        path = accepted + unknown  # thinned evenly along the curve, so that corners stay
        kept = np.unique(
            np.searchsorted(path, np.linspace(0, 2, CURVE_POINTS)).clip(max=len(path) - 1)
        )
        axes.plot(unknown[kept], (accepted if metric == "auroc" else correct)[kept])
    axes.set(xlabel="unknowns accepted", xlim=(-0.01, 1), ylim=(0, 1.01))
    _legend(axes, [f"{n} ({record.cells[n].metrics[metric]:.3f})" for n in predictions.unknown])


def _roc(axes: Axes, record: Record, predictions: Predictions) -> None:
    _curves(axes, record, predictions, "auroc")
    axes.set(ylabel="known samples accepted", title="ROC")


def _oscr(axes: Axes, record: Record, predictions: Predictions) -> None:
    _curves(axes, record, predictions, "oscr")
    axes.set(ylabel="known samples accepted and correct", title="OSCR")


def _f1(axes: Axes, record: Record, predictions: Predictions) -> None:
    quantiles = np.quantile(_scores(predictions), np.linspace(0.002, 0.998, 80))
    thresholds = np.unique([*quantiles, *([] if record.threshold is None else [record.threshold])])
    y, known, count = predictions.y, predictions.known, len(record.spec.dataset.classes)
    for one in predictions.unknown.values():
        counts = (confusion_when(y, known, one, count, "calibrated", t) for t in thresholds)
        axes.plot(thresholds, list(map(macro_f1, counts)))
    axes.set(
        xlabel="threshold", ylabel="macro-F1", title="F1 against threshold (its peak is an oracle)"
    )
    _legend(axes, [*predictions.unknown, *_threshold_line(axes, record)])


def _training(axes: Axes, record: Record, predictions: Predictions) -> None:
    epochs, right = [one.epoch for one in record.curve], axes.twinx()
    marker = "." if len(epochs) <= 40 else ""
    axes.plot(epochs, [one.loss for one in record.curve], color="C0", marker=marker)
    right.plot(epochs, [one.accuracy for one in record.curve], color="C1", marker=marker)
    whose = "Training" if record.spec.own_network else "Training of the backbone"
    axes.set(xlabel="epoch", title=whose)
    axes.set_ylabel("training loss", color="C0")
    right.set_ylabel("validation accuracy", color="C1")
    right.spines.right.set_visible(True)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _confusion(axes: Axes, record: Record, saved: Predictions, name: str, decision: str) -> None:
    count, threshold = len(record.spec.dataset.classes), record.threshold or 0.0
    counts = confusion_when(saved.y, saved.known, saved.unknown[name], count, decision, threshold)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="predicted", ylabel="true", title=f"{name[:30]}, {decision} decision")
    if len(counts) <= LABELLED_CLASSES:
        names = [label[:16] for label in (*record.spec.dataset.classes, "unknown")]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names, fontsize=7)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.35 else "black"
            size = min(65 / len(counts), 8)
            axes.text(
                column, row, counts[row, column], ha="center", va="center", color=colour, size=size
            )


_PLOTS: dict[str, Callable[[Axes, Record, Predictions], None]] = {
    "scores": _histogram,
    "roc": _roc,
    "oscr": _oscr,
    "f1": _f1,
}
