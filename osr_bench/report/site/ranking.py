"""Rank a run_group's methods by their mean over its data set's default unknown sets."""

from dataclasses import dataclass, replace
from itertools import groupby

from osr_bench.core import progress
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.options import Options
from osr_bench.report.tables.layout import layout
from osr_bench.report.tables.table import Table, Text
from osr_bench.results import column_ranks
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row
from osr_bench.results.predictions import lie_beside

UNCHECKED = (
    "An unchecked run came without its per-sample predictions, so its figures could not be "
    "computed again."
)
TIES = (
    "After ≈ stand the ranks that the seeds cannot tell from a method's own, by a paired t-test at "
    "the 5% level with no correction. A single seed allows no such test."
)


@dataclass(frozen=True)
class Standing:
    row: Row
    mean: Summary | None = None  # None if a cell is missing: a mean of the others could flatter it
    rank: int | None = None
    ties: tuple[int, ...] = ()  # the ranks that the seeds cannot tell from it

    def tied(self, most: int | None = None) -> str:
        """As "≈ 2–4, 9". Past `most` pieces, only their number is given."""
        ranks = sorted({*self.ties, self.rank or 0})
        runs = ([r for _, r in run] for _, run in groupby(enumerate(ranks), lambda p: p[1] - p[0]))
        pieces = [
            "–".join(map(str, sorted({run[0], run[-1]}))) for run in runs if run != [self.rank]
        ]
        if len(pieces) > (most or len(pieces)) or (self.ties and not pieces):
            return f"≈ {len(self.ties)} other" + "s" * (len(self.ties) > 1)
        return f"≈ {', '.join(pieces)}" if pieces else ""


def ranked(run_group: RunGroup, metric: str, point: OperatingPoint) -> list[Standing]:
    column, sign = run_group.mean, -column_ranks.sign_of(metric)
    found = [(row.value(column, metric, point).summary, row) for row in run_group.rows]
    scored = sorted(((s, row) for s, row in found if s), key=lambda pair: sign * pair[0].mean)
    firsts: dict[float, int] = {}
    ranks = [firsts.setdefault(summary.mean, at) for at, (summary, _) in enumerate(scored, 1)]
    ties = column_ranks.ties([row for _, row in scored], column, metric, point)
    standings = [
        Standing(row, summary, rank, tuple(ranks[at] for at in others))
        for (summary, row), rank, others in zip(scored, ranks, ties, strict=True)
    ]
    return standings + [Standing(row) for summary, row in found if not summary]


def unchecked(row: Row) -> str:
    """The mark of a row that has such runs. All the others have been verified."""
    count = sum(not all(lie_beside(f.content, f.path) for f in run.files) for run in row.runs)
    return "" if not count else "unchecked" if count == len(row.runs) else f"{count} unchecked"


def mean_of(run_group: RunGroup) -> str:
    names = ", ".join(column.title for column in run_group.mean.members)
    return f"Methods are ranked by their mean over {names}." if names else ""


def as_table(run_group: RunGroup, asked: Options) -> Table:
    """The ordinary table in rank order, with each method's mean and training time."""
    options = asked.for_run_groups([run_group])
    standings = ranked(run_group, options.metrics[0], options.point)
    table = layout([replace(run_group, rows=[one.row for one in standings])], options)
    table.header = [table.header[0], "rank", *table.header[1:], "mean (95% interval)", "training"]
    marks = [unchecked(one.row) for one in standings]
    for line, one, mark in zip(table.sections[0].lines, standings, marks, strict=True):
        mean = options.figure(one.mean.mean) if one.mean else "incomplete"
        if one.mean and (interval := one.mean.clipped_interval()):
            mean += " ({} to {})".format(*map(options.figure, interval))
        line[-1] = Text(line[-1].text + f" ({mark})" * bool(mark))
        line.insert(1, Text(f"{one.rank or ''}" + f" ({one.tied(2)})" * bool(one.ties)))
        line += [Text(mean), Text(progress.duration(one.row.seconds("training", "fit")))]
    for section in table.sections[1:]:
        section.lines = [[line[0], Text(), *line[1:], Text(), Text()] for line in section.lines]
    table.notes += [mean_of(run_group)] * (len(run_group.mean.members) < len(run_group.measured))
    table.notes += [TIES] * any(one.ties for one in standings) + [UNCHECKED] * any(marks)
    return table
