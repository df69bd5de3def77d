"""Several methods in one figure. Each curve is the mean over a method's seeds."""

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

_UNKNOWNS = np.linspace(0, 1, 201) ** 2  # the shares accepted; dense where curves are steep
_TITLES = {"roc": "ROC", "oscr": "OSCR", "f1": "F1"}

Curves = dict[tuple[Column, str], list[Array]]  # by column and kind, each seed's x and y


def of_run_group(run_group: RunGroup, options: Options) -> Iterator[tuple[Column, str, Chart]]:
    """For each unknown set, a chart of each kind."""
    curves = [(row, _curves(row, run_group, options.point)) for row in run_group.rows if row.runs]
    if bare := [row.short_label for row, own in curves if not own]:
        progress.warn(
            f"{run_group.title}: without their per-sample predictions, {', '.join(bare)} have no ROC "
            "or OSCR, and F1 only at the rates that their records hold."
        )
    name = options.names.get(run_group.spec.dataset.name, run_group.spec.dataset.name)
    for column in run_group.measured:
        for kind, title in _TITLES.items():
            traces = (_trace(row, own, column, kind, options) for row, own in curves)
            chart = Chart(
                f"{title}: {name} against {options.name_of_column(column)}",
                *charts.AXES[kind],
                [trace for trace in traces if trace],
                square=kind != "f1",
                dots=options.point.rule,
            )
            if kind == "f1" and options.point.unknown_share is not None:
                chart.ylabel += f", with {options.point.unknown_share:.3g} of samples unknown"
            if chart.traces:
                yield column, kind, chart


def _curves(row: Row, run_group: RunGroup, point: OperatingPoint) -> Curves:
    """None unless all of its runs have their predictions, so that they agree with its table."""
    files = [file for run in row.runs for file in run.files]
    curves: Curves = defaultdict(list)
    if not all(predictions.lie_beside(file.content, file.path) for file in files):
        return curves
    for run in row.runs[: row.count]:
        loaded = {file.path: predictions.load(file.content, file.path) for file in run.files}
        classes = len(run.record.spec.dataset.classes)
        for column in run_group.measured:
            if found := column.of(run):
                saved = loaded[found.file.path]
                accepted, correct, unknown = charts.sweep(saved, found.name).rates()
                for kind, y in (("roc", accepted), ("oscr", correct)):
                    curve = np.stack([_UNKNOWNS, np.interp(_UNKNOWNS, unknown, y)])
                    curves[column, kind].append(np.pad(curve, ((0, 0), (1, 0))))
                curves[column, "f1"].append(charts.f1_curve(saved, found.name, classes, point))
    return curves


def _trace(row: Row, curves: Curves, column: Column, kind: str, options: Options) -> Series | None:
    def mean(metric: str, point: OperatingPoint = options.point) -> float:
        summary = row.value(column, metric, point).summary
        return summary.mean if summary else np.nan

    if seeds := curves.get((column, kind)):
        x, y = np.mean(seeds, axis=0)
    elif kind == "f1":
        points = [OperatingPoint("calibrated", rate, options.point.unknown_share) for rate in RATES]
        x, y = np.array([[mean(name, p) for p in points] for name in ("known_recall", "macro_f1")])
    else:
        return None
    if np.isfinite(y).sum() < 2:
        return None
    label, dot = options.name_of(row), (mean("known_recall"), mean("macro_f1"))
    if kind != "f1":
        label += f" ({mean('auroc' if kind == 'roc' else kind):.3f})"
        dot = (1 - mean("unknown_recall"), dot[0])
    return Series(label, x, y, dot if kind != "oscr" and np.isfinite(dot).all() else None)
