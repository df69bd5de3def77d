"""Overlay several methods in one chart. Each curve is the mean over a method's seeds."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.evaluation.operating import RATES, OperatingPoint
from osr_bench.report.figures import charts
from osr_bench.report.figures.charts import Chart, Series
from osr_bench.report.options import Options
from osr_bench.results import predictions
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

# The seeds' curves are averaged at these shares of unknowns accepted, which lie densest where the
# curves are steep.
_UNKNOWN_RATES = np.linspace(0, 1, 201) ** 2
_TITLES = {"roc": "ROC", "oscr": "OSCR", "f1": "F1"}

# An unknown set's column and a kind of chart map to each seed's curve, as rows of x and y.
Curves = dict[tuple[Column, str], list[Array]]


def overlay_charts(run_group: RunGroup, options: Options) -> Iterator[tuple[Column, str, Chart]]:
    """Yield a chart of each kind for each unknown set, with the set's column and the kind."""
    rows = [row for row in run_group.rows if row.runs]
    row_curves = [(row, _seed_curves(row, run_group, options.point)) for row in rows]
    if without_curves := [row.short_label for row, curves in row_curves if not curves]:
        progress.warn(
            f"{run_group.title}: without their per-sample predictions, {', '.join(without_curves)} "
            "have no ROC or OSCR, and F1 only at the rates that their records hold."
        )
    dataset = run_group.spec.dataset.name
    dataset_title = options.names.get(dataset, dataset)
    for column in run_group.measured:
        for kind, title in _TITLES.items():
            traces = (_trace(row, curves, column, kind, options) for row, curves in row_curves)
            chart = Chart(
                f"{title}: {dataset_title} against {options.name_of_column(column)}",
                *charts.AXES[kind],
                [trace for trace in traces if trace],
                square=kind != "f1",
                decision_label=options.point.rule,
            )
            if kind == "f1" and options.point.unknown_share is not None:
                chart.ylabel += f", with {options.point.unknown_share:.3g} of samples unknown"
            if chart.traces:
                yield column, kind, chart


def _seed_curves(row: Row, run_group: RunGroup, point: OperatingPoint) -> Curves:
    """Return the curves of a row's seeds.

    There are no curves unless every run has its predictions, so that a chart agrees with the table.
    """
    files = [file for run in row.runs for file in run.files]
    curves: Curves = defaultdict(list)
    if not all(predictions.exist_for(file.content, file.path) for file in files):
        return curves
    for run in row.runs[: row.count]:
        saved_by_path = {file.path: predictions.load(file.content, file.path) for file in run.files}
        n_classes = len(run.record.spec.dataset.classes)
        for column in run_group.measured:
            measurement = column.measurement_of(run)
            if measurement is None:
                continue
            saved = saved_by_path[measurement.file.path]
            accepted, correct, unknown = charts.sweep(saved, measurement.name).rates()
            curves[column, "roc"].append(_resampled(unknown, accepted))
            curves[column, "oscr"].append(_resampled(unknown, correct))
            curves[column, "f1"].append(charts.f1_curve(saved, measurement.name, n_classes, point))
    return curves


def _resampled(x: Array, y: Array) -> Array:
    """Return a curve at the x values that all seeds share, with the origin as its first point."""
    curve = np.stack([_UNKNOWN_RATES, np.interp(_UNKNOWN_RATES, x, y)])
    return np.pad(curve, ((0, 0), (1, 0)))


def _trace(row: Row, curves: Curves, column: Column, kind: str, options: Options) -> Series | None:
    """Return a row's mean curve on one unknown set, or None if there is too little to draw."""

    def mean(metric: str, point: OperatingPoint = options.point) -> float:
        summary = row.value(column, metric, point).summary
        return summary.mean if summary else np.nan

    if seed_curves := curves.get((column, kind)):
        x, y = np.mean(seed_curves, axis=0)
    elif kind == "f1":  # The records hold F1 at a few rates.
        points = [OperatingPoint("calibrated", rate, options.point.unknown_share) for rate in RATES]
        x = np.array([mean("known_recall", point) for point in points])
        y = np.array([mean("macro_f1", point) for point in points])
    else:
        return None
    if np.isfinite(y).sum() < 2:
        return None
    label = options.name_of(row)
    if kind == "oscr":
        return Series(f"{label} ({mean('oscr'):.3f})", x, y)
    if kind == "roc":
        label += f" ({mean('auroc'):.3f})"
        dot = 1 - mean("unknown_recall"), mean("known_recall")
    else:
        dot = mean("known_recall"), mean("macro_f1")
    return Series(label, x, y, dot if np.isfinite(dot).all() else None)
