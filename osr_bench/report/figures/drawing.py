"""Figures for a paper, drawn with matplotlib."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from osr_bench.dataset import Array
from osr_bench.evaluation.metrics import confusion_when
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.report.figures import charts
from osr_bench.report.figures.charts import COLOURS, Chart
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

FORMATS = ("pdf", "png", "svg")
LABELLED_CLASSES = 25  # larger confusion matrices have no names or counts
_DASHES: Any = ("-", "--", "-.", (0, (1, 1)))
MAX_TRACES = len(COLOURS) * len(_DASHES)
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a class may be called $x$
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "osr-bench",
}


def of_run(
    record: Record, saved: Predictions, format: str, asked: OperatingPoint, *, training: bool
) -> dict[str, bytes]:
    """Each figure's file, by its name."""
    files = {k: draw([chart], format) for k, chart in charts.of_run(record, saved, asked).items()}
    point, classes = asked.for_method(own_rule=record.own_rule), record.spec.dataset.classes
    threshold = saved.threshold(point)
    with _styled():
        if training and record.curve:
            figure = Figure(figsize=(4.2, 3.2), layout="constrained")
            _training(figure.subplots(), record)
            files["training"] = _saved(figure, format)
        for at, name in enumerate(record.cells, 1):
            if threshold is not None or point.decision == "native":
                sets = saved.y, saved.known, saved.unknown[name]
                counts = confusion_when(*sets, len(classes), point.decision, threshold or 0.0)
                figure = Figure(figsize=(4.2, 4), layout="constrained")
                _confusion(figure.subplots(), counts, classes, f"{name[:30]}\n{point.rule}")
                files[f"confusion-{at}"] = _saved(figure, format)
    return files


def draw(panels: Sequence[Chart], format: str) -> bytes:
    """One above the other."""
    crowded = max(len(chart.traces) for chart in panels) > len(COLOURS)
    with _styled():
        figure = Figure(
            figsize=(4.2 + 2 * crowded, (3.2 + 0.6 * crowded) * len(panels)), layout="constrained"
        )
        for axes, chart in zip(
            figure.subplots(len(panels), squeeze=False).flat, panels, strict=True
        ):
            _chart(axes, chart, beside=crowded)
        return _saved(figure, format)


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _saved(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    figure.savefig(file, format=format, dpi=200, metadata=undated)
    return file.getvalue()


def _chart(axes: Axes, chart: Chart, *, beside: bool) -> None:
    keys: list[tuple[Any, str]] = []
    for trace in (trace for trace in chart.traces if trace.filled):
        keys.append((axes.fill(trace.x, trace.y, color="#c8ccd2")[0], trace.label))
    for at, trace in enumerate(trace for trace in chart.traces if not trace.filled):
        colour, dashes = COLOURS[at % len(COLOURS)], _DASHES[at // len(COLOURS) % len(_DASHES)]
        (line,) = axes.plot(trace.x, trace.y, color=colour, linestyle=dashes, linewidth=1.2)
        keys.append((line, trace.label))
        if trace.dot:
            axes.plot(
                *trace.dot, "o", color=colour, markersize=5, markeredgecolor="white", zorder=3
            )
    if chart.threshold is not None:
        keys.append((axes.axvline(chart.threshold, color="black", linestyle=":"), chart.dots))
    elif any(trace.dot for trace in chart.traces):
        keys.append((Line2D([], [], color="grey", marker="o", markersize=4, ls=""), chart.dots))
    title = "\n".join(textwrap.fill(line, 50) for line in chart.title.splitlines())
    axes.set(xlabel=chart.xlabel, ylabel=chart.ylabel, title=title)
    if chart.square:
        axes.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    if chart.ticks:
        axes.set_xticks(list(chart.ticks), list(chart.ticks.values()))
    inside = {"loc": "lower right" if chart.square else "best"}
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else inside
    # The labels are set afterwards, since matplotlib drops those that start with an underscore.
    legend = axes.legend([key for key, _ in keys], ["x"] * len(keys), fontsize=8 - beside, **place)
    for text, (_, label) in zip(legend.get_texts(), keys, strict=True):
        text.set_text(textwrap.fill(label, 36))


def _training(axes: Axes, record: Record) -> None:
    epochs, right = [one.epoch for one in record.curve], axes.twinx()
    marker = "." if len(epochs) <= 40 else ""
    axes.plot(epochs, [one.loss for one in record.curve], color=COLOURS[0], marker=marker)
    right.plot(epochs, [one.accuracy for one in record.curve], color=COLOURS[1], marker=marker)
    whose = "Training" if record.spec.own_network else "Training of the backbone"
    axes.set(xlabel="epoch", title=whose)
    axes.set_ylabel("training loss", color=COLOURS[0])
    right.set_ylabel("validation accuracy", color=COLOURS[1])
    right.spines.right.set_visible(True)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _confusion(axes: Axes, counts: Array, classes: Sequence[str], title: str) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="predicted", ylabel="true", title=title)
    if len(counts) <= LABELLED_CLASSES:
        names = [label[:16] for label in (*classes, "unknown")]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names, fontsize=7)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.35 else "black"
            size = min(65 / len(counts), 8)
            axes.text(
                column, row, counts[row, column], ha="center", va="center", color=colour, size=size
            )
