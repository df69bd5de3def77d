"""Lay out results as papers do: methods by unknown sets, for any metrics and data sets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.tables import notes, significance_notes, titles
from osr_bench.report.tables.cells import ranked, span, verdicts
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import grid_winners, row_labels
from osr_bench.results.column_ranks import PairVerdict
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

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
    run_groups = _with_common_labels(run_groups)
    group_titles = map(", ".join, titles.headings(run_groups, options))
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
    subject = options.subject(metrics)
    if options.percent:
        subject += ", in percent"
    title, *short_titles = titles.from_full_to_short(run_groups, subject, options)
    header = ["method", *(column.title for column in columns)]
    table = Table(title, header, list(_sections(run_groups, columns)), short_titles=short_titles)
    if any(column.group for column in columns):
        table.groups = ["", *(column.group for column in columns)]
    notes.add(table, run_groups, options)
    significance_notes.add(table, _all_verdicts(run_groups, options))
    return table


def _all_verdicts(run_groups: Sequence[RunGroup], options: Options) -> Iterator[PairVerdict | None]:
    for run_group in run_groups:
        for metric in options.metrics_of(run_group):
            for column in options.columns_of(run_group):
                yield from verdicts(run_group.rows, column, metric, options)


def _with_common_labels(run_groups: Sequence[RunGroup]) -> list[RunGroup]:
    """Give a row that stands in several groups one label, so that it takes one line.

    The label shows a grid's default values only if the row has those values in every group.
    """
    rows = [row for run_group in run_groups for row in run_group.rows]
    shown = defaultdict[str, set[str]](set)
    for row in rows:
        shown[row.short_label].add(row.shown_label)

    def relabelled(row: Row) -> Row:
        return (
            row if len(shown[row.short_label]) == 1 else replace(row, shown_label=row.short_label)
        )

    return [replace(group, rows=list(map(relabelled, group.rows))) for group in run_groups]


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
        rows = row_labels.in_order([row for run_group in run_groups for row in run_group.rows])
        places = {row.short_label: (row.place, index) for index, row in enumerate(rows)}
        lines.sort(key=lambda line: (places.get(line.label, (0, 0)), line.label.lower()))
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
    """Return the methods' cells. A row that `--select` chose keeps its mark, but has no rank."""
    texts = ranked(run_group.rows, column, metric, options)
    by_label = {row.label: text for row, text in zip(run_group.rows, texts, strict=True)}
    return {
        line: by_label[row.label]
        if line.section == _RANKED
        else replace(by_label[row.label], bold=False, second=False)
        for line, row in _rows_by_line(run_group, options).items()
    }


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
    return {_Line(_FLOOR, "", METRICS["floor"].title): Text(span(list(means.values()), options))}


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
