"""Write the figures of one column, with the marks that compare them with the column's best."""

from collections.abc import Sequence

from osr_bench.report.options import Options
from osr_bench.report.tables.table import BEHIND, UNTESTED, Text
from osr_bench.results import column_ranks
from osr_bench.results.column_ranks import PairVerdict, Verdict
from osr_bench.results.pooling import Column, Row, Value

_MARKS = {Verdict.WORSE: BEHIND, Verdict.UNTESTED: UNTESTED}


def ranked(
    rows: Sequence[Row], column: Column, metric: str, options: Options, count: int | None = None
) -> list[Text]:
    """Return each row's cell. Figures that are printed alike share their rank.

    A cell states its number of seeds if that is not `count`, which by default is the row's own.
    """
    values = [row.value(column, metric, options.point) for row in rows]
    means = [value.summary.mean if value.summary else None for value in values]
    ranks = _ranks_as_printed(means, metric, options)
    return [
        Text(
            figure(value, count or row.count, options),
            bold=rank == 1,
            second=options.second and rank == 2,
            mark=_MARKS.get(verdict.verdict, "") if verdict else "",
        )
        for row, value, rank, verdict in zip(
            rows, values, ranks, verdicts(rows, column, metric, options), strict=True
        )
    ]


def verdicts(
    rows: Sequence[Row], column: Column, metric: str, options: Options
) -> Sequence[PairVerdict | None]:
    """Compare each row with the best of the column, if the user asked for tests."""
    if not options.significance:
        return [None] * len(rows)
    return column_ranks.against_the_best(rows, column, metric, options.point)


def span(figures: Sequence[float], options: Options) -> str:
    """Write the range of some figures, or one figure if all are printed alike."""
    lowest, highest = options.figure(min(figures)), options.figure(max(figures))
    return lowest if lowest == highest else f"{lowest}–{highest}"


def _ranks_as_printed(
    means: Sequence[float | None], metric: str, options: Options
) -> list[int | None]:
    """Rank the means by their printed figures, from 1 for the best. A lone mean has no rank."""
    present = [mean for mean in means if mean is not None]
    if len(present) < 2:
        return [None] * len(means)
    best_first = sorted(present, key=lambda mean: -column_ranks.sign_of(metric) * mean)
    figures = dict.fromkeys(map(options.figure, best_first))
    ranks = {text: rank for rank, text in enumerate(figures, start=1)}
    return [None if mean is None else ranks[options.figure(mean)] for mean in means]


def figure(value: Value, usual_count: int, options: Options) -> str:
    """Write a mean and its spread, or the start of the reason why there is no mean."""
    summary = value.summary
    if summary is None:
        return (value.reason or "").partition(":")[0]
    text = options.figure(summary.mean)
    if summary.sd is not None:
        text += f" ± {options.figure(summary.sd)}"
    if summary.n != usual_count:
        text += f" (n={summary.n})"
    return text
