"""Draw the charts of a run's page. A curve is drawn once, with a mark for each decision."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from osr_bench.evaluation.operating import NATIVE
from osr_bench.report.figures import charts
from osr_bench.report.figures.charts import Chart, Dot, Series
from osr_bench.report.site import svg
from osr_bench.report.site.run_decisions import RunDecision
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record


def placed(
    record: Record, saved: Predictions | None, decisions: Sequence[RunDecision]
) -> list[dict[str, Any]]:
    """Return the run's charts in pixels, for the template's `chart` macro."""
    by_kind = charts.run_charts(record, saved, NATIVE) if saved else _without_predictions(record)
    drawn = []
    for kind, chart in by_kind.items():
        marks = [_mark(kind, chart, decision) for decision in decisions]
        drawn.append(svg.placed(chart, marks))
    return drawn + [svg.placed(chart) for chart in _training_charts(record)]


def _mark(kind: str, chart: Chart, decision: RunDecision) -> svg.Mark:
    """Return where a decision lies in the chart of this kind."""
    dots: list[Dot | None] = []
    if kind == "roc":
        dots = [_roc_dot(decision, set_name) for set_name in decision.set_names]
    elif kind == "f1":
        dots = [_f1_dot(decision, trace.label) for trace in chart.traces]
    threshold = decision.threshold if kind == "scores" else None
    return svg.Mark(decision.addresses, decision.point.rule, dots, threshold)


def _roc_dot(decision: RunDecision, set_name: str) -> Dot | None:
    caught = decision.figure("unknown_recall", set_name)
    accepted = decision.figure("known_recall", set_name)
    return None if caught is None or accepted is None else (1 - caught, accepted)


def _f1_dot(decision: RunDecision, set_name: str) -> Dot | None:
    accepted = decision.figure("known_recall", set_name)
    f1 = decision.figure("macro_f1", set_name)
    return None if accepted is None or f1 is None else (accepted, f1)


def _without_predictions(record: Record) -> dict[str, Chart]:
    """Return the chart of F1 at the rates that the record holds, or none if it holds no curve."""
    chart = Chart(charts.RUN_TITLES["f1"], *charts.AXES["f1"])
    for name, cell in record.cells.items():
        if curve := cell.curves.get("calibrated"):
            x, y = np.array(curve["known_recall"]), np.array(curve["macro_f1"])
            chart.traces.append(Series(name, x, y))
    return {"f1": chart} if chart.traces else {}


def _training_charts(record: Record) -> Iterator[Chart]:
    title = "Training" if record.spec.own_network else "Training of the backbone"
    curves = {
        "training loss": [(entry.epoch, entry.loss) for entry in record.curve],
        "validation accuracy": [(entry.epoch, entry.accuracy) for entry in record.curve],
    }
    for label, curve in curves.items():
        points = [(epoch, value) for epoch, value in curve if value is not None]
        if len(points) > 1:
            x, y = np.array(points).T
            yield Chart(title, "epoch", label, [Series(label, x, y)])
