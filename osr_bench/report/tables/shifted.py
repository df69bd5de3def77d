"""Make the table of a run group's shifted known sets: their accuracy and their accepted share."""

from collections.abc import Iterator, Sequence

from osr_bench.report.options import Options
from osr_bench.report.tables import cells, notes, titles
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results.grouping import RunGroup
from osr_bench.results.measuring import as_sentence
from osr_bench.results.pooling import Value
from osr_bench.results.shifted_columns import ACCEPTED, ACCURACY, ShiftedColumn, columns_of

_MEANINGS = (
    "Accepted: the share of a set that is not rejected. Accuracy: with rejection off. Every sample "
    "here is of a known class."
)
_METRIC_OF_TEST_SET = {ACCEPTED: "known_recall", ACCURACY: "accuracy"}


def tables(run_groups: Sequence[RunGroup], options: Options) -> Iterator[Table]:
    """Yield a table for each run group that has shifted sets."""
    for run_group in run_groups:
        if columns := columns_of(run_group.rows):
            yield _table(run_group, columns, options.for_run_groups([run_group]))


def _table(run_group: RunGroup, columns: Sequence[ShiftedColumn], options: Options) -> Table:
    point = options.point
    subject = f"Shifted known sets, {point.rule}"
    if options.percent:
        subject += ", in percent"
    title, *short_titles = titles.from_full_to_short([run_group], subject, options)
    test_set = "all known" if run_group.spec.dataset.full_spectrum else "unshifted"
    names = [test_set, *(options.names.get(column.title, column.title) for column in columns)]
    sections, reasons = [], []
    for figure, metric in _METRIC_OF_TEST_SET.items():
        lines = []
        for row in run_group.rows:
            values = [Value(row.known_sample_summary(metric, point))]
            values += [column.value(row, figure, point) for column in columns]
            figures = (cells.figure(value, row.count, options) for value in values)
            lines.append([Text(text) for text in (options.name_of(row), *figures, str(row.count))])
            reasons += [value.reason for value in values if value.reason and ":" in value.reason]
        sections.append(Section(figure.capitalize(), lines))
    has_spread = any(row.count > 1 for row in run_group.rows)
    return Table(
        title,
        ["method", *names, "n"],
        sections,
        notes=list(notes.of_thresholds(run_group.rows, options)),
        advice=list(map(as_sentence, dict.fromkeys(reasons))),
        legend=[_MEANINGS] if has_spread else [notes.ONE_RUN, _MEANINGS],
        glossary=_MEANINGS,
        key=[notes.OVER_SEEDS] if has_spread else [],
        short_titles=short_titles,
    )
