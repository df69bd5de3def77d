"""Place a chart's lines and ticks in pixels, which is far quicker than matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from osr_bench.dataset import Array
from osr_bench.report.figures.charts import COLOURS, Chart

BOX = {"left": 46, "right": 330, "top": 8, "bottom": 208}  # of the plot, in 340 by 246


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float  # the pixel of `low`
    end: float

    @classmethod
    def over(cls, values: Sequence[Any], start: float, end: float) -> "_Axis":
        every = np.hstack(values)
        low, high = float(every.min()), float(every.max())
        margin = 0.0 if high > low else max(abs(low), 1) / 10
        return cls(low - margin, high + margin, start, end)

    def pixels(self, values: Any) -> Array:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return np.asarray((self.start + share * (self.end - self.start)).round(1))

    def ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(float(self.pixels(at * step)), f"{at * step:g}") for at in steps]


def placed(chart: Chart) -> dict[str, Any]:
    """The context of the template's `chart` macro."""
    dots = [trace.dot for trace in chart.traces if trace.dot]
    xs = [*(t.x for t in chart.traces), *(dot[0] for dot in dots), *[0, 1] * chart.square]
    ys = [*(t.y for t in chart.traces), *(dot[1] for dot in dots), *[0, 1] * chart.square]
    rule = [] if chart.threshold is None else [chart.threshold]
    x = _Axis.over([*xs, *rule], BOX["left"], BOX["right"])
    y = _Axis.over(ys, BOX["bottom"], BOX["top"])
    lines, drawn = [], 0
    for trace in chart.traces:
        points = zip(x.pixels(trace.x).tolist(), y.pixels(trace.y).tolist(), strict=True)
        lines.append(
            {
                "label": trace.label,
                "colour": "#9aa1ab" if trace.filled else COLOURS[drawn % len(COLOURS)],
                "dashed": drawn >= len(COLOURS),
                "filled": trace.filled,
                "points": " ".join(f"{across},{up}" for across, up in points),
                "dot": trace.dot and (x.pixels(trace.dot[0]), y.pixels(trace.dot[1])),
            }
        )
        drawn += not trace.filled
    ticks = {"xticks": x.ticks(), "yticks": y.ticks(), "rules": x.pixels(rule).tolist()}
    return {"chart": chart, "box": BOX, "lines": lines, "has_dots": bool(dots), **ticks}
