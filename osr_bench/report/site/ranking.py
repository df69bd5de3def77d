"""Rank a run group's methods by their mean over its data set's default unknown sets."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from osr_bench.core import progress
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.options import Options
from osr_bench.report.tables.layout import layout
from osr_bench.report.tables.table import Table, Text
from osr_bench.results import column_ranks
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row
from osr_bench.results.predictions import exist_for

UNCHECKED_NOTE = (
    "An unchecked run came without its per-sample predictions, so its figures could not be "
    "computed again."
)
TIES_NOTE = (
    "After ≈ stand the ranks that the seeds cannot tell from a method's own, by a paired t-test at "
    "the 5% level with no correction. A single seed allows no such test."
)


@dataclass(frozen=True)
class RankedRow:
    """A row with its place in a ranking.

    Attributes:
        row: The runs of one method.
        mean: The mean over the unknown sets. It is None if a set is missing, because a mean of the
            other sets could flatter the method.
        rank: The row's place, from 1. It is None if there is no mean.
        ties: The ranks of the rows that the seeds cannot tell from this row.
    """

    row: Row
    mean: Summary | None = None
    rank: int | None = None
    ties: tuple[int, ...] = ()

    def ties_text(self, max_spans: int | None = None) -> str:
        """Return the tied ranks as "≈ 2–4, 9", or their number if that takes too many spans."""
        if not self.ties:
            return ""
        # The row's own rank joins the spans on its two sides, but is not listed alone.
        spans = [
            str(first) if first == last else f"{first}–{last}"
            for first, last in _spans({*self.ties, self.rank or 0})
            if not first == last == self.rank
        ]
        if spans and (max_spans is None or len(spans) <= max_spans):
            return f"≈ {', '.join(spans)}"
        return "≈ 1 other" if len(self.ties) == 1 else f"≈ {len(self.ties)} others"


def _spans(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and the last number of each stretch of consecutive numbers."""
    spans: list[tuple[int, int]] = []
    for number in sorted(numbers):
        if spans and spans[-1][1] == number - 1:
            spans[-1] = spans[-1][0], number
        else:
            spans.append((number, number))
    return spans


def ranked(run_group: RunGroup, metric: str, point: OperatingPoint) -> list[RankedRow]:
    """Return the rows from best to worst, and then the rows that have no mean.

    Rows with equal means share a rank.
    """
    column = run_group.mean
    scored: list[tuple[Summary, Row]] = []
    unranked = []
    for row in run_group.rows:
        if summary := row.value(column, metric, point).summary:
            scored.append((summary, row))
        else:
            unranked.append(RankedRow(row))
    sign = column_ranks.sign_of(metric)
    scored.sort(key=lambda pair: -sign * pair[0].mean)

    rank_by_mean: dict[float, int] = {}
    for place, (summary, _) in enumerate(scored, 1):
        rank_by_mean.setdefault(summary.mean, place)
    ranks = [rank_by_mean[summary.mean] for summary, _ in scored]
    ties = column_ranks.ties([row for _, row in scored], column, metric, point)
    ranked_rows = [
        RankedRow(row, summary, rank, tuple(ranks[index] for index in tied_indices))
        for (summary, row), rank, tied_indices in zip(scored, ranks, ties, strict=True)
    ]
    return ranked_rows + unranked


def unchecked_mark(row: Row) -> str:
    """Return the mark of a row whose runs lack predictions, or "" if all have been verified."""
    unchecked = [
        run for run in row.runs if not all(exist_for(file.content, file.path) for file in run.files)
    ]
    if not unchecked:
        return ""
    if len(unchecked) == len(row.runs):
        return "unchecked"
    return f"{len(unchecked)} unchecked"


def mean_note(run_group: RunGroup) -> str:
    """Return the note that names the unknown sets in the mean."""
    names = ", ".join(column.title for column in run_group.mean.members)
    return f"Methods are ranked by their mean over {names}." if names else ""


def as_table(run_group: RunGroup, options: Options) -> Table:
    """Return the ordinary table in rank order, with each method's rank, mean and training time."""
    options = options.for_run_groups([run_group])
    ranked_rows = ranked(run_group, options.metrics[0], options.point)
    rows = [ranked_row.row for ranked_row in ranked_rows]
    marks = [unchecked_mark(row) for row in rows]

    table = layout([replace(run_group, rows=rows)], options)
    table.header = [table.header[0], "rank", *table.header[1:], "mean (95% interval)", "training"]
    for line, ranked_row, mark in zip(table.sections[0].lines, ranked_rows, marks, strict=True):
        seed_count = line[-1].text
        line[-1] = Text(f"{seed_count} ({mark})" if mark else seed_count)
        line.insert(1, Text(_rank_text(ranked_row)))
        line.append(Text(_mean_text(ranked_row.mean, options)))
        line.append(Text(progress.duration(ranked_row.row.seconds("training", "fit"))))
    for section in table.sections[1:]:  # Published figures have no rank, mean or time.
        section.lines = [[line[0], Text(), *line[1:], Text(), Text()] for line in section.lines]

    if len(run_group.mean.members) < len(run_group.measured):
        table.notes.append(mean_note(run_group))
    if any(ranked_row.ties for ranked_row in ranked_rows):
        table.notes.append(TIES_NOTE)
    if any(marks):
        table.notes.append(UNCHECKED_NOTE)
    return table


def _rank_text(ranked_row: RankedRow) -> str:
    if ranked_row.ties:
        return f"{ranked_row.rank} ({ranked_row.ties_text(max_spans=2)})"
    return str(ranked_row.rank or "")


def _mean_text(summary: Summary | None, options: Options) -> str:
    if summary is None:
        return "incomplete"
    text = options.figure(summary.mean)
    if interval := summary.clipped_interval():
        low, high = map(options.figure, interval)
        text += f" ({low} to {high})"
    return text
