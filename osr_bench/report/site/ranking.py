"""Rank a sheet's methods by their mean over its unknown sets."""

from dataclasses import dataclass, replace

from osr_bench import progress
from osr_bench.evaluation.definitions import DECISIONS, METRICS
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.sheets import Row, Sheet, Value
from osr_bench.report.tables import Options, Table, Text, layout


@dataclass(frozen=True)
class Place:
    row: Row
    rank: int | None  # None if a cell is missing: a mean of the others could flatter it
    mean: Value
    cells: list[Value]
    floor: Summary | None


def ranked(sheet: Sheet, metric: str, decision: str) -> list[Place]:
    places = [
        Place(
            row,
            None,
            row.value(sheet.measured, metric, decision),
            [row.value([column], metric, decision) for column in sheet.columns],
            row.value(sheet.measured, "floor", decision).summary,
        )
        for row in sheet.rows
    ]
    sign = -1 if METRICS[metric].higher_is_better else 1
    scored = [(sign * p.mean.summary.mean, p) for p in places if p.mean.summary]
    scored.sort(key=lambda pair: pair[0])
    ranks: dict[float, int] = {}
    return [
        *(replace(p, rank=ranks.setdefault(s, at)) for at, (s, p) in enumerate(scored, 1)),
        *(place for place in places if not place.mean.summary),
    ]


def rankings(sheet: Sheet) -> dict[tuple[str, str], list[Place]]:
    """By metric and decision. The decision is "" where it makes no difference."""
    return {
        (name, decision): ranked(sheet, name, decision)
        for name, metric in METRICS.items()
        for decision in (DECISIONS if metric.needs_decision else ("",))
    }


def as_table(sheet: Sheet, options: Options) -> Table:
    """The ordinary table in rank order, with each method's mean and training time."""
    places = ranked(sheet, options.metric, options.decision)
    table = layout(replace(sheet, rows=[place.row for place in places]), options)
    table.header = ["rank", *table.header, "mean (95% interval)", "training"]
    table.header[:2] = table.header[1::-1]
    for line, place in zip(table.sections[0].lines, places, strict=True):
        mean = "incomplete"
        if summary := place.mean.summary:
            interval = summary.interval()
            mean = f"{summary.mean:.3f}" + (
                " ({:.3f} to {:.3f})".format(*interval) if interval else ""
            )
        line.insert(1, Text(str(place.rank or "")))
        line += [Text(mean), Text(progress.duration(place.row.seconds("training", "fit")))]
    for section in table.sections[1:]:
        section.lines = [[line[0], Text(), *line[1:], Text(), Text()] for line in section.lines]
    return table
