"""Rank a sheet's methods by their mean over its unknown sets."""

from dataclasses import dataclass, replace

from osr_bench import progress
from osr_bench.evaluation.definitions import DECISIONS, METRICS
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.sheets import Row, Sheet, Value
from osr_bench.report.tables import Options, Table, Text, layout
from osr_bench.results.predictions import lie_beside

UNCHECKED = (
    "An unchecked run came without its per-sample predictions, so its figures could not be "
    "computed again."
)


@dataclass(frozen=True)
class Standing:
    row: Row
    rank: int | None  # None if a cell is missing: a mean of the others could flatter it
    mean: Value
    cells: list[Value]
    floor: Summary | None


def ranked(sheet: Sheet, metric: str, decision: str) -> list[Standing]:
    standings = [
        Standing(
            row,
            None,
            row.value(sheet.measured, metric, decision),
            [row.value([column], metric, decision) for column in sheet.columns],
            row.value(sheet.measured, "floor", decision).summary,
        )
        for row in sheet.rows
    ]
    sign = -1 if METRICS[metric].higher_is_better else 1
    scored = [(sign * p.mean.summary.mean, p) for p in standings if p.mean.summary]
    scored.sort(key=lambda pair: pair[0])
    ranks: dict[float, int] = {}
    return [
        *(replace(p, rank=ranks.setdefault(s, at)) for at, (s, p) in enumerate(scored, 1)),
        *(standing for standing in standings if not standing.mean.summary),
    ]


def rankings(sheet: Sheet) -> dict[tuple[str, str], list[Standing]]:
    """By metric and decision. The decision is "" where it makes no difference."""
    return {
        (name, decision): ranked(sheet, name, decision)
        for name, metric in METRICS.items()
        for decision in (DECISIONS if metric.needs_decision else ("",))
    }


def unchecked(row: Row) -> str:
    """The mark of a row that has such runs. All the others have been verified."""
    count = sum(not all(lie_beside(f.content, f.path) for f in run.files) for run in row.runs)
    return "" if not count else "unchecked" if count == len(row.runs) else f"{count} unchecked"


def as_table(sheet: Sheet, options: Options) -> Table:
    """The ordinary table in rank order, with each method's mean and training time."""
    standings = ranked(sheet, options.metric, options.decision)
    table = layout(replace(sheet, rows=[standing.row for standing in standings]), options)
    table.header = ["rank", *table.header, "mean (95% interval)", "training"]
    table.header[:2] = table.header[1::-1]
    for line, standing in zip(table.sections[0].lines, standings, strict=True):
        mean = "incomplete"
        if summary := standing.mean.summary:
            interval = summary.interval()
            ends = " ({} to {})".format(*map(sheet.figure, interval)) if interval else ""
            mean = sheet.figure(summary.mean) + ends
        if mark := unchecked(standing.row):
            line[-1] = Text(f"{line[-1].text} ({mark})")
        line.insert(1, Text(str(standing.rank or "")))
        line += [Text(mean), Text(progress.duration(standing.row.seconds("training", "fit")))]
    for section in table.sections[1:]:
        section.lines = [[line[0], Text(), *line[1:], Text(), Text()] for line in section.lines]
    table.notes += [UNCHECKED] * any(map(unchecked, sheet.rows))
    return table
