"""Chart a metric against a setting, with a line for each method and choice of other settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from osr_bench.errors import UsageError, choose
from osr_bench.report.figures.charts import Chart, Series
from osr_bench.report.options import Options
from osr_bench.results import row_labels
from osr_bench.results.grouping import RunGroup
from osr_bench.results.labels import is_of_method
from osr_bench.results.pooling import Column, Row
from osr_bench.results.row_labels import Variant

LOG_RATIO = 20  # Positive values that span this factor get a logarithmic axis.
MAX_TICKS = 10


@dataclass(frozen=True)
class Line:
    """The rows that differ in one setting alone, by that setting's value."""

    label: str
    rows: dict[str, Row]
    default: str | None  # the value of the row that leaves the setting unchanged, if there is one


def setting_named(run_groups: Sequence[RunGroup], name: str) -> tuple[str | None, str]:
    """Read a setting as a label or --set spells it, and return its method, if any, and its name."""
    offered: dict[str, tuple[str | None, str]] = {}
    for run_group in run_groups:
        for row in run_group.rows:
            for setting in Variant.of(row).changed:
                offered[setting] = None, setting
                if is_of_method(setting, row.spec):
                    offered[f"{row.spec.method}.{setting}"] = row.spec.method, setting
    if not offered:
        raise UsageError("No run here changes a setting. Run a grid, as with --set knn.k=1,5,50.")
    return offered[choose("changed setting", name, offered)]


def lines(run_group: RunGroup, method: str | None, setting: str, options: Options) -> list[Line]:
    """Return the lines that have at least two values of the setting."""
    rows = [row for row in run_group.rows if row.runs and method in (None, row.spec.method)]
    rows = [row for row in rows if setting in Variant.of(row).values]
    if not rows:
        return []
    others = [Variant.of(row, lambda name: name != setting) for row in rows]
    shared = row_labels.shared_settings(others)
    rows_by_label = defaultdict[str, dict[str, Row]](dict)
    defaults = {}
    for row, other, shown in zip(rows, others, row_labels.with_defaults(others), strict=True):
        name = options.names.get(other.name, other.name)
        label, variant = name + other.label(shown, shared).removeprefix(other.name), Variant.of(row)
        value = variant.values[setting]
        if rows_by_label[label].setdefault(value, row) is not row:
            raise UsageError(
                f"{rows_by_label[label][value].label} and {row.label} both have {setting}={value}. "
                "Choose rows with --method."
            )
        if setting not in variant.changed:
            defaults[label] = value
    return [
        Line(label, by_value, defaults.get(label))
        for label, by_value in rows_by_label.items()
        if len(by_value) > 1
    ]


def charts(
    run_group: RunGroup, all_lines: Sequence[Line], setting: str, options: Options
) -> Iterator[tuple[Column, str, Chart]]:
    """Yield a chart for each unknown set or mean and each metric, with its column and metric."""
    values = sorted(
        {value for line in all_lines for value in line.rows}, key=row_labels.value_order
    )
    numbers = [number for number in map(row_labels.as_number, values) if number is not None]
    are_numbers = len(numbers) == len(values)
    positions = dict(zip(values, numbers if are_numbers else range(len(values)), strict=True))
    logarithmic = are_numbers and 0 < LOG_RATIO * numbers[0] <= numbers[-1]
    dataset = run_group.spec.dataset
    data_title = options.names.get(dataset.name, dataset.name) + dataset.title.removeprefix(
        dataset.name
    )
    for metric in options.metrics_of(run_group):
        for column in options.columns_of(run_group):
            traces = (_trace(line, positions, column, metric, options) for line in all_lines)
            unknown = options.name_of_column(column)
            if column.members:
                unknown = f"{', '.join(map(options.name_of_column, column.members))} (mean)"
            chart = Chart(
                f"{data_title} against {unknown}",
                setting,
                options.subject([metric]),
                list(filter(None, traces)),
                decision_label="default",
                logarithmic=logarithmic,
            )
            if not are_numbers or _ticks_have_room(numbers, logarithmic=logarithmic):
                chart.ticks = {position: value for value, position in positions.items()}
            if chart.traces:
                yield column, metric, chart


def _ticks_have_room(numbers: Sequence[float], *, logarithmic: bool) -> bool:
    """Return whether the values lie far enough apart for each to have its label on the axis."""
    places = np.log(numbers) if logarithmic else np.array(numbers)
    return bool(np.diff(places).min() * MAX_TICKS >= places[-1] - places[0])


def _trace(
    line: Line, positions: dict[str, float], column: Column, metric: str, options: Options
) -> Series | None:
    """Return a line's means and spreads over the seeds, or None if it has no figure."""
    summaries = {
        value: summary
        for value in positions
        if value in line.rows
        and (summary := line.rows[value].value(column, metric, options.point).summary)
    }
    if not summaries:
        return None
    default = None
    if line.default in summaries:
        default = positions[line.default], summaries[line.default].mean
    return Series(
        line.label,
        np.array([positions[value] for value in summaries]),
        np.array([summary.mean for summary in summaries.values()]),
        default,
        spread=np.array([summary.sd or 0.0 for summary in summaries.values()]),
    )
