"""The paper's layout: methods by unknown sets, for one or several metrics and data sets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.tables import notes
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import column_ranks, grid_winners
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row, Value

DETAILS = ("floor", "unknown_recall", "known_recall")
_RANKED, _SELECTED, _FLOOR, _QUOTED = "", "Selected", "floor", "Published (quoted)"
_SECTIONS = (_RANKED, _SELECTED, _FLOOR, *(METRICS[name].title for name in DETAILS), _QUOTED)

Line = tuple[str, str, str]  # its section, what tells it from the others there, and its name


@dataclass
class _Strip:
    """One column of a table, from top to bottom."""

    group: str
    title: str
    cells: dict[Line, Text] = field(default_factory=dict)


def tables(run_groups: Sequence[RunGroup], options: Options) -> list[Table]:
    if options.side_by_side and run_groups:
        return [layout(run_groups, options)]
    return [
        layout([run_group], replace(options, metrics=metrics))
        for run_group in run_groups
        for metrics in (
            [options.metrics] if options.metrics else zip(options.metrics_of(run_group))
        )
    ]


def layout(run_groups: Sequence[RunGroup], asked: Options) -> Table:
    options, several = asked.for_run_groups(run_groups), len(run_groups) > 1
    metrics = list(
        dict.fromkeys(m for run_group in run_groups for m in options.metrics_of(run_group))
    )
    heading, titles = _titles(run_groups, options)
    strips = []
    for run_group, title in zip(run_groups, titles, strict=True):
        for metric in options.metrics_of(run_group):
            words = [title] * several + [options.name_of_metric(metric)] * (len(metrics) > 1)
            strips += [
                _Strip(
                    ", ".join(words),
                    options.name_of_column(c),
                    _cells(run_group, c, metric, options),
                )
                for c in options.columns_of(run_group)
            ]
        strips += _about_rows(run_group, title * several, options)
    table = Table(
        f"{heading}: {options.subject(metrics)}" + ", in percent" * bool(options.percent),
        ["method", *(strip.title for strip in strips)],
        list(_sections(run_groups, strips)),
    )
    if any(strip.group for strip in strips):
        table.groups = ["", *(strip.group for strip in strips)]
    notes.add(table, run_groups, options)
    return table


def _titles(run_groups: Sequence[RunGroup], options: Options) -> tuple[str, list[str]]:
    """The table's and each run_group's. What all run_groups have in common goes into the first alone."""
    parts = [options.name_of_run_group(run_group).split(", ") for run_group in run_groups]
    common = [part for part in parts[0][1:] if all(part in others[1:] for others in parts)]
    names = " and ".join(dict.fromkeys(name for name, *_ in parts))
    own = [", ".join([name, *(p for p in rest if p not in common)]) for name, *rest in parts]
    return ", ".join([names, *common]), own


def _sections(run_groups: Sequence[RunGroup], strips: Sequence[_Strip]) -> Iterator[Section]:
    lines = list(dict.fromkeys(line for strip in strips for line in strip.cells))
    if len(run_groups) > 1:
        rows = (row for run_group in run_groups for row in run_group.rows)
        places = {row.short_label: (row.place, row.spec.method) for row in rows}
        lines.sort(key=lambda line: (places.get(line[1], (0, "")), line[1].lower()))
    for section in _SECTIONS:
        own = [
            [Text(line[2]), *(strip.cells.get(line, Text()) for strip in strips)]
            for line in lines
            if line[0] == section
        ]
        if own:
            yield Section("" if section == _FLOOR else section, own, aside=section != _RANKED)


def _rows(run_group: RunGroup, options: Options) -> dict[Line, Row]:
    lines = {(_RANKED, row.short_label, options.name_of(row)): row for row in run_group.rows}
    for one in grid_winners.choices(run_group, options.select, options.point):
        lines[_SELECTED, one.row.short_label, f"{one.rule}: {options.name_of(one.row)}"] = one.row
    return lines


def _shown(value: Value, row: Row, options: Options) -> str:
    if (summary := value.summary) is None:
        return (value.reason or "").partition(":")[0]
    spread = "" if summary.sd is None else f" ± {options.figure(summary.sd)}"
    return options.figure(summary.mean) + spread + f" (n={summary.n})" * (summary.n != row.count)


def _cells(run_group: RunGroup, column: Column, metric: str, options: Options) -> dict[Line, Text]:
    """Figures that are printed alike share their place."""
    rows, point = _rows(run_group, options), options.point
    values = {line: row.value(column, metric, point) for line, row in rows.items()}
    means = {k: v.summary.mean for k, v in values.items() if v.summary and k[0] == _RANKED}
    best_first = sorted(means.values(), key=lambda mean: -column_ranks.sign_of(metric) * mean)
    top = list(dict.fromkeys(map(options.figure, best_first))) if len(means) > 1 else []
    marks = (
        column_ranks.behind_the_best(run_group.rows, column, metric, point)
        if options.significance
        else []
    )
    cells = {}
    for at, (line, value) in enumerate(values.items()):
        figure = options.figure(means[line]) if line in means else None
        cells[line] = Text(
            _shown(value, rows[line], options),
            bold=figure in top[:1],
            second=options.second and figure in top[1:2],
            marked=any(marks[at : at + 1]),
        )
    if metric == "macro_f1":
        cells |= _beside_f1(run_group, column, options)
    return cells | (_quoted(run_group, column, metric, options) if options.published else {})


def _beside_f1(run_group: RunGroup, column: Column, options: Options) -> dict[Line, Text]:
    """Without details, one line has the range of the rows' floors."""
    means = {
        (METRICS[metric].title, row.short_label, options.name_of(row)): summary.mean
        for metric in (DETAILS if options.details else DETAILS[:1])
        for row in run_group.rows
        if (summary := row.value(column, metric, options.point).summary)
    }
    if options.details or not means:
        return {line: Text(options.figure(mean)) for line, mean in means.items()}
    ends = dict.fromkeys(options.figure(end(means.values())) for end in (min, max))
    return {(_FLOOR, "", METRICS["floor"].title): Text("–".join(ends))}


def _quoted(run_group: RunGroup, column: Column, metric: str, options: Options) -> dict[Line, Text]:
    cells = {}
    for quote in published.beside(run_group, metric, options.point):
        value = quote.values.get(column.name)
        text = "" if value is None else options.figure(value)
        if (ahead := quote.difference(run_group, column, metric, options.point)) is not None:
            text += f" ({options.figure(ahead, '+')})"
        cells[_QUOTED, quote.method, quote.method] = Text(text)
    return cells


def _about_rows(run_group: RunGroup, group: str, options: Options) -> Iterator[_Strip]:
    """The columns that no unknown set bears on."""
    rows, metrics = _rows(run_group, options), options.metrics_of(run_group)
    decided = any(METRICS[metric].needs_decision for metric in metrics)
    shown = {"accepted": "known_recall"} if decided else {}
    for title, metric in (shown | {"accuracy": "accuracy"}).items():
        found = {line: row.of_known(metric, options.point) for line, row in rows.items()}
        means = {line: summary.mean for line, summary in found.items() if summary}
        for one in metrics if options.published and metric == "accuracy" else ():
            quotes = published.beside(run_group, one, options.point)
            means |= {(_QUOTED, q.method, q.method): q.accuracy for q in quotes if q.accuracy}
        yield _Strip(group, title, {line: Text(options.figure(m)) for line, m in means.items()})
    counts = {
        line: Text(f"{row.count}" + f" ({len(row.failures)} failed)" * bool(row.failures))
        for line, row in rows.items()
    }
    yield _Strip(group, "n", counts)
