"""Place a chart's lines and ticks in pixels, which is far quicker than matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from osr_bench.dataset import Array
from osr_bench.report.figures.charts import COLOURS, Chart, Dot, Series

# These are the edges of the plotting area, within a picture of 340 by 246 pixels.
BOX = {"left": 46, "right": 330, "top": 8, "bottom": 208}
_FILL_COLOUR = "#9aa1ab"


@dataclass(frozen=True)
class Mark:
    """Where one decision lies in a chart.

    Attributes:
        addresses: The views that show the mark.
        label: The legend's text for the mark.
        dots: A dot or None for each of the chart's traces, or else no item at all.
        threshold: Where to draw a vertical line.
    """

    addresses: str
    label: str
    dots: Sequence[Dot | None]
    threshold: float | None


@dataclass(frozen=True)
class _Axis:
    """A linear map from the values between `low` and `high` to pixels."""

    low: float
    high: float
    low_pixel: float
    high_pixel: float

    @classmethod
    def covering(cls, values: Sequence[Any], low_pixel: float, high_pixel: float) -> "_Axis":
        """Return an axis that covers the values. It has a margin only if they are all equal."""
        joined = np.hstack(values)
        low, high = float(joined.min()), float(joined.max())
        margin = 0.0 if high > low else max(abs(low), 1) / 10
        return cls(low - margin, high + margin, low_pixel, high_pixel)

    def pixels(self, values: Any) -> Array:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return np.asarray((self.low_pixel + share * (self.high_pixel - self.low_pixel)).round(1))

    def ticks(self) -> list[tuple[float, str]]:
        """Return the pixel and the label of up to seven ticks, which lie at round values."""
        min_step = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(min_step))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= min_step)
        first = math.ceil(self.low / step - 1e-9)
        last = math.floor(self.high / step + 1e-9)
        values = [multiple * step for multiple in range(first, last + 1)]
        return [(float(self.pixels(value)), f"{value:g}") for value in values]


def placed(chart: Chart, marks: Sequence[Mark] = ()) -> dict[str, Any]:
    """Return the chart in pixels, as the argument of the template's `chart` macro.

    The marks take the place of the chart's own dots and threshold.
    """
    x_axis, y_axis = _axes(chart, marks)
    lines = []
    unfilled_count = 0
    for trace in chart.traces:
        lines.append(_line(trace, x_axis, y_axis, style_index=unfilled_count))
        if not trace.filled:
            unfilled_count += 1
    return {
        "chart": chart,
        "box": BOX,
        "lines": lines,
        "xticks": x_axis.ticks(),
        "yticks": y_axis.ticks(),
        "marks": [_placed_mark(mark, lines, x_axis, y_axis) for mark in marks],
    }


def _axes(chart: Chart, marks: Sequence[Mark]) -> tuple[_Axis, _Axis]:
    """Return an x axis and a y axis that cover everything that the chart draws."""
    xs: list[Any] = []
    ys: list[Any] = []
    for trace in chart.traces:
        xs.append(trace.x)
        ys.append(trace.y)
    for mark in marks:
        xs += [dot[0] for dot in mark.dots if dot]
        ys += [dot[1] for dot in mark.dots if dot]
        if mark.threshold is not None:
            xs.append(mark.threshold)
    if chart.square:
        xs += [0, 1]
        ys += [0, 1]
    x_axis = _Axis.covering(xs, BOX["left"], BOX["right"])
    y_axis = _Axis.covering(ys, BOX["bottom"], BOX["top"])
    return x_axis, y_axis


def _line(trace: Series, x_axis: _Axis, y_axis: _Axis, style_index: int) -> dict[str, Any]:
    """Return one trace in pixels. Lines are dashed once the colours are used up."""
    points = zip(x_axis.pixels(trace.x).tolist(), y_axis.pixels(trace.y).tolist(), strict=True)
    return {
        "label": trace.label,
        "colour": _FILL_COLOUR if trace.filled else COLOURS[style_index % len(COLOURS)],
        "dashed": style_index >= len(COLOURS),
        "filled": trace.filled,
        "points": " ".join(f"{x},{y}" for x, y in points),
    }


def _placed_mark(
    mark: Mark, lines: Sequence[dict[str, Any]], x_axis: _Axis, y_axis: _Axis
) -> dict[str, Any]:
    """Return one mark in pixels. Each dot has the colour of its line."""
    return {
        "addresses": mark.addresses,
        "label": mark.label,
        "dots": [
            (x_axis.pixels(dot[0]), y_axis.pixels(dot[1]), line["colour"])
            for dot, line in zip(mark.dots, lines, strict=False)
            if dot
        ],
        "threshold": None if mark.threshold is None else x_axis.pixels(mark.threshold),
    }
