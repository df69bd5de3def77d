"""Lay out results as papers do: methods by unknown sets, for any metrics and data sets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.tables import notes
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import column_ranks, grid_winners
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row, Value

DETAILS = ("floor", "unknown_recall", "known_recall")  # the metrics that `--details` adds
_RANKED = ""
_SELECTED = "Selected"
_FLOOR = "floor"
_QUOTED = "Published (quoted)"
_SECTIONS = (_RANKED, _SELECTED, _FLOOR, *(METRICS[name].title for name in DETAILS), _QUOTED)


class _Line(NamedTuple):
    """The identity of a table's line."""

    section: str
    label: str  # tells the line from the others in its section
    name: str  # stands in the first column


_Cells = dict[_Line, Text]


@dataclass
class _FilledColumn:
    """One column of a table, with its cells."""

    group: str  # the heading above the title
    title: str
    cells: _Cells


def tables(run_groups: Sequence[RunGroup], options: Options) -> list[Table]:
    """Return a table for each run group, or one table for all if they stand side by side.

    Groups that differ only in their share of known classes always stand in one table.
    """
    if options.side_by_side and run_groups:
        return [layout(run_groups, options)]
    together = defaultdict[object, list[RunGroup]](list)
    for place, run_group in enumerate(run_groups):
        together[_title_without_share(run_group) or place].append(run_group)
    if options.metrics:
        return [layout(groups, options) for groups in together.values()]
    return [
        layout(groups, replace(options, metrics=(metric,)))
        for groups in together.values()
        for metric in options.metrics_of(groups[0])
    ]


def _title_without_share(run_group: RunGroup) -> str | None:
    """Return the rest of a group's title, or None unless its known classes were drawn."""
    share = run_group.spec.dataset.share_title
    return run_group.full_title.replace(f", {share}", "", 1) if share else None


def layout(run_groups: Sequence[RunGroup], options: Options) -> Table:
    """Return one table of all these run groups, with its notes."""
    options = options.for_run_groups(run_groups)
    metrics = list(
        dict.fromkeys(metric for group in run_groups for metric in options.metrics_of(group))
    )
    common_title, group_titles = _titles(run_groups, options)
    columns: list[_FilledColumn] = []
    titles_without_share = set(map(_title_without_share, run_groups))
    if len(run_groups) > 1 and len(titles_without_share) == 1 and all(titles_without_share):
        columns += _share_columns(run_groups, options, name_metric=len(metrics) > 1)
    else:
        for run_group, group_title in zip(run_groups, group_titles, strict=True):
            heading = group_title if len(run_groups) > 1 else ""
            name_metric = len(metrics) > 1
            columns += _unknown_set_columns(run_group, heading, options, name_metric=name_metric)
            columns += _known_sample_columns(run_group, heading, options)
    title = f"{common_title}: {options.subject(metrics)}"
    if options.percent:
        title += ", in percent"
    header = ["method", *(column.title for column in columns)]
    table = Table(title, header, list(_sections(run_groups, columns)))
    if any(column.group for column in columns):
        table.groups = ["", *(column.group for column in columns)]
    notes.add(table, run_groups, options)
    return table


def _titles(run_groups: Sequence[RunGroup], options: Options) -> tuple[str, list[str]]:
    """Return the table's title and each group's. Only the table's has what all groups share."""
    split_titles = [options.name_of_run_group(run_group).split(", ") for run_group in run_groups]
    datasets = [parts[0] for parts in split_titles]
    details = [parts[1:] for parts in split_titles]
    shared = [part for part in details[0] if all(part in parts for parts in details)]
    group_titles = []
    for dataset, parts in zip(datasets, details, strict=True):
        group_titles.append(", ".join([dataset, *(part for part in parts if part not in shared)]))
    return ", ".join([" and ".join(dict.fromkeys(datasets)), *shared]), group_titles


def _share_columns(
    run_groups: Sequence[RunGroup], options: Options, *, name_metric: bool
) -> Iterator[_FilledColumn]:
    """Yield the columns of each share of known classes, and then one set of columns for all."""
    for run_group in run_groups:
        share = run_group.spec.dataset.share_title
        if len(options.columns_of(run_group)) > 1:
            yield from _unknown_set_columns(run_group, share, options, name_metric=name_metric)
            continue
        for column in _unknown_set_columns(run_group, "", options, name_metric=name_metric):
            yield replace(column, title=share)
    by_share = (_known_sample_columns(run_group, "", options) for run_group in run_groups)
    for alike in zip(*by_share, strict=True):
        cells = {}
        for line in dict.fromkeys(line for column in alike for line in column.cells):
            texts = [column.cells.get(line, Text("–")).text for column in alike]
            cells[line] = Text(texts[0] if len(set(texts)) == 1 else " / ".join(texts))
        yield replace(alike[0], cells=cells)


def _sections(
    run_groups: Sequence[RunGroup], columns: Sequence[_FilledColumn]
) -> Iterator[Section]:
    lines = list(dict.fromkeys(line for column in columns for line in column.cells))
    if len(run_groups) > 1:  # the groups may have different rows, which must be merged
        rows = (row for run_group in run_groups for row in run_group.rows)
        places = {row.short_label: (row.place, row.spec.method) for row in rows}
        lines.sort(key=lambda line: (places.get(line.label, (0, "")), line.label.lower()))
    for section in _SECTIONS:
        filled_lines = [
            [Text(line.name), *(column.cells.get(line, Text()) for column in columns)]
            for line in lines
            if line.section == section
        ]
        if filled_lines:
            heading = "" if section == _FLOOR else section
            yield Section(heading, filled_lines, aside=section != _RANKED)


def _rows_by_line(run_group: RunGroup, options: Options) -> dict[_Line, Row]:
    """Return the group's rows, followed by the rows that `--select` chose."""
    rows = {_Line(_RANKED, row.short_label, options.name_of(row)): row for row in run_group.rows}
    for choice in grid_winners.choices(run_group, options.select, options.point):
        name = f"{choice.rule}: {options.name_of(choice.row)}"
        rows[_Line(_SELECTED, choice.row.short_label, name)] = choice.row
    return rows


def _unknown_set_columns(
    run_group: RunGroup, heading: str, options: Options, *, name_metric: bool
) -> Iterator[_FilledColumn]:
    for metric in options.metrics_of(run_group):
        heading_parts = [heading] if heading else []
        if name_metric:
            heading_parts.append(options.name_of_metric(metric))
        for column in options.columns_of(run_group):
            cells = _measured_cells(run_group, column, metric, options)
            if metric == "macro_f1":
                cells |= _cells_under_f1(run_group, column, options)
            if options.published:
                cells |= _quoted_cells(run_group, column, metric, options)
            yield _FilledColumn(", ".join(heading_parts), options.name_of_column(column), cells)


def _measured_cells(run_group: RunGroup, column: Column, metric: str, options: Options) -> _Cells:
    """Return the methods' cells. Figures that are printed alike share their rank."""
    rows = _rows_by_line(run_group, options)
    values = {line: row.value(column, metric, options.point) for line, row in rows.items()}
    ranked_means = {
        line: value.summary.mean
        for line, value in values.items()
        if value.summary and line.section == _RANKED
    }
    ranks = _ranks_as_printed(ranked_means, metric, options)
    is_behind = {}
    if options.significance:
        flags = column_ranks.behind_the_best(run_group.rows, column, metric, options.point)
        is_behind = dict(zip(rows, flags, strict=False))  # the selected rows come last, unmarked
    return {
        line: Text(
            _cell_text(value, rows[line], options),
            bold=ranks.get(line) == 1,
            second=options.second and ranks.get(line) == 2,
            marked=is_behind.get(line, False),
        )
        for line, value in values.items()
    }


def _ranks_as_printed(means: dict[_Line, float], metric: str, options: Options) -> dict[_Line, int]:
    """Rank the means by their printed figures, from 1 for the best. A lone mean has no rank."""
    if len(means) < 2:
        return {}
    best_first = sorted(means.values(), key=lambda mean: -column_ranks.sign_of(metric) * mean)
    figures = dict.fromkeys(map(options.figure, best_first))
    ranks = {figure: rank for rank, figure in enumerate(figures, start=1)}
    return {line: ranks[options.figure(mean)] for line, mean in means.items()}


def _cell_text(value: Value, row: Row, options: Options) -> str:
    """Write a mean and its spread, or the start of the reason why there is no mean."""
    summary = value.summary
    if summary is None:
        return (value.reason or "").partition(":")[0]
    text = options.figure(summary.mean)
    if summary.sd is not None:
        text += f" ± {options.figure(summary.sd)}"
    if summary.n != row.count:
        text += f" (n={summary.n})"
    return text


def _cells_under_f1(run_group: RunGroup, column: Column, options: Options) -> _Cells:
    """Return each row's floor and recalls, or without details the range of the rows' floors."""
    metrics = DETAILS if options.details else ("floor",)
    means = {
        _Line(METRICS[metric].title, row.short_label, options.name_of(row)): summary.mean
        for metric in metrics
        for row in run_group.rows
        if (summary := row.value(column, metric, options.point).summary)
    }
    if options.details or not means:
        return _figure_cells(means, options)
    lowest, highest = options.figure(min(means.values())), options.figure(max(means.values()))
    text = lowest if lowest == highest else f"{lowest}–{highest}"
    return {_Line(_FLOOR, "", METRICS["floor"].title): Text(text)}


def _quoted_cells(run_group: RunGroup, column: Column, metric: str, options: Options) -> _Cells:
    cells = {}
    for quote in published.beside(run_group, metric, options.point):
        value = quote.values.get(column.name)
        text = "" if value is None else options.figure(value)
        if (difference := quote.difference(run_group, column, metric, options.point)) is not None:
            text += f" ({options.figure(difference, '+')})"
        cells[_Line(_QUOTED, quote.method, quote.method)] = Text(text)
    return cells


def _known_sample_columns(
    run_group: RunGroup, heading: str, options: Options
) -> Iterator[_FilledColumn]:
    """Yield the columns that no unknown set affects: accepted, accuracy and n."""
    rows = _rows_by_line(run_group, options)
    metrics = options.metrics_of(run_group)

    def means_of(metric: str) -> dict[_Line, float]:
        summaries = {
            line: row.known_sample_summary(metric, options.point) for line, row in rows.items()
        }
        return {line: summary.mean for line, summary in summaries.items() if summary}

    if any(METRICS[metric].needs_decision for metric in metrics):
        yield _FilledColumn(heading, "accepted", _figure_cells(means_of("known_recall"), options))
    accuracies = means_of("accuracy")
    if options.published:
        for metric in metrics:
            for quote in published.beside(run_group, metric, options.point):
                if quote.accuracy:
                    accuracies[_Line(_QUOTED, quote.method, quote.method)] = quote.accuracy
    yield _FilledColumn(heading, "accuracy", _figure_cells(accuracies, options))
    yield _FilledColumn(heading, "n", {line: _run_count(row) for line, row in rows.items()})


def _figure_cells(figures: dict[_Line, float], options: Options) -> _Cells:
    return {line: Text(options.figure(figure)) for line, figure in figures.items()}


def _run_count(row: Row) -> Text:
    if row.failures:
        return Text(f"{row.count} ({len(row.failures)} failed)")
    return Text(str(row.count))
