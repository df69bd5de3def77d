"""Draw figures for a paper with matplotlib."""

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
from osr_bench.evaluation.metrics import confusion_matrix
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.report.figures import charts
from osr_bench.report.figures.charts import COLOURS, Chart
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

FORMATS = ("pdf", "png", "svg")
LABELLED_CLASSES = 25  # Larger confusion matrices have no names or counts.
_DASHES: Any = ("-", "--", "-.", (0, (1, 1)))
MAX_TRACES = len(COLOURS) * len(_DASHES)
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A class may be called $x$.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "osr-bench",
}


def draw_run(
    record: Record, saved: Predictions, format: str, point: OperatingPoint, *, training: bool
) -> dict[str, bytes]:
    """Draw a run's figures, and return the content of each figure's file by the figure's name."""
    run_charts = charts.run_charts(record, saved, point)
    files = {name: draw([chart], format) for name, chart in run_charts.items()}
    point = point.for_method(own_rule=record.own_rule)
    classes = record.spec.dataset.classes
    threshold = saved.threshold(point)
    with _styled():
        if training and record.curve:
            figure = Figure(figsize=(4.2, 3.2), layout="constrained")
            _draw_training(figure.subplots(), record)
            files["training"] = _file_content(figure, format)
        if threshold is not None or point.decision == "native":
            for number, name in enumerate(record.cells, 1):
                sets = saved.y, saved.known, saved.unknown[name]
                counts = confusion_matrix(*sets, len(classes), point.decision, threshold or 0.0)
                figure = Figure(figsize=(4.2, 4), layout="constrained")
                _draw_confusion(figure.subplots(), counts, classes, f"{name[:30]}\n{point.rule}")
                files[f"confusion-{number}"] = _file_content(figure, format)
    return files


def draw(panels: Sequence[Chart], format: str) -> bytes:
    """Draw charts one above the other, and return the content of the figure's file."""
    crowded = max(len(chart.traces) for chart in panels) > len(COLOURS)
    width, height = 4.2, 3.2
    if crowded:  # A long legend stands beside the axes, and needs room.
        width += 2
        height += 0.6
    with _styled():
        figure = Figure(figsize=(width, height * len(panels)), layout="constrained")
        all_axes = figure.subplots(len(panels), squeeze=False).flat
        for axes, chart in zip(all_axes, panels, strict=True):
            _draw_chart(axes, chart, legend_beside=crowded)
        return _file_content(figure, format)


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _file_content(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    figure.savefig(file, format=format, dpi=200, metadata=undated)
    return file.getvalue()


def _draw_chart(axes: Axes, chart: Chart, *, legend_beside: bool) -> None:
    legend_entries = _draw_traces(axes, chart)
    title = "\n".join(textwrap.fill(line, 50) for line in chart.title.splitlines())
    axes.set(xlabel=chart.xlabel, ylabel=textwrap.fill(chart.ylabel, 40), title=title)
    if chart.square:
        axes.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    if chart.logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")  # The usual labels are formulas, which are off.
        axes.minorticks_off()
    if chart.ticks:
        axes.set_xticks(list(chart.ticks), list(chart.ticks.values()))
    placement: dict[str, Any]
    if legend_beside:
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": 7}
    else:
        placement = {"loc": "lower right" if chart.square else "best", "fontsize": 8}
    # The labels are set afterwards, since matplotlib drops labels that start with an underscore.
    handles = [handle for handle, _ in legend_entries]
    legend = axes.legend(handles, ["x"] * len(handles), **placement)
    for text, (_, label) in zip(legend.get_texts(), legend_entries, strict=True):
        text.set_text(textwrap.fill(label, 36))


def _draw_traces(axes: Axes, chart: Chart) -> list[tuple[Any, str]]:
    """Draw a chart's areas, lines and decision, and return the legend's handles and labels."""
    entries: list[tuple[Any, str]] = []
    for trace in chart.traces:
        if trace.filled:
            (area,) = axes.fill(trace.x, trace.y, color="#c8ccd2")
            entries.append((area, trace.label))
    lines = [trace for trace in chart.traces if not trace.filled]
    for index, trace in enumerate(lines):
        colour = COLOURS[index % len(COLOURS)]
        dashes = _DASHES[index // len(COLOURS) % len(_DASHES)]
        (line,) = axes.plot(trace.x, trace.y, color=colour, linestyle=dashes, linewidth=1.2)
        entries.append((line, trace.label))
        if trace.spread is not None:
            axes.errorbar(trace.x, trace.y, trace.spread, fmt=".", color=colour, ms=3, lw=0.7)
        if trace.dot:
            size = 5 if trace.spread is None else 7  # larger than the marks of the other points
            axes.plot(*trace.dot, "o", color=colour, ms=size, markeredgecolor="white", zorder=3)
    if chart.threshold is not None:
        threshold_line = axes.axvline(chart.threshold, color="black", linestyle=":")
        entries.append((threshold_line, chart.decision_label))
    elif any(trace.dot for trace in chart.traces):
        grey_dot = Line2D([], [], color="grey", marker="o", markersize=4, ls="")
        entries.append((grey_dot, chart.decision_label))
    return entries


def _draw_training(axes: Axes, record: Record) -> None:
    epochs = [entry.epoch for entry in record.curve]
    losses = [entry.loss for entry in record.curve]
    accuracies = [entry.accuracy for entry in record.curve]
    marker = "." if len(epochs) <= 40 else ""
    right_axes = axes.twinx()
    axes.plot(epochs, losses, color=COLOURS[0], marker=marker)
    right_axes.plot(epochs, accuracies, color=COLOURS[1], marker=marker)
    title = "Training" if record.spec.own_network else "Training of the backbone"
    axes.set(xlabel="epoch", title=title)
    axes.set_ylabel("training loss", color=COLOURS[0])
    right_axes.set_ylabel("validation accuracy", color=COLOURS[1])
    right_axes.spines.right.set_visible(True)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_confusion(axes: Axes, counts: Array, classes: Sequence[str], title: str) -> None:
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
