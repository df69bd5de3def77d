"""Rank a run group's methods by their mean over its data set's default unknown sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import CALIBRATED, NATIVE, OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.site import addresses
from osr_bench.results import column_ranks
from osr_bench.results.column_ranks import Covers, PairVerdict, Verdict
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

HEADLINES = ("macro_f1", NATIVE), ("macro_f1", CALIBRATED), ("auroc", NATIVE)
# The bootstrap takes about 0.1 s for each row and unknown set, and a table has about 35
# rankings. So it tests only this many of the best rows, and only in the main rankings.
BOOTSTRAPPED_ROWS = 10


@dataclass(frozen=True)
class RankedRow:
    """A row with its place in a ranking.

    Attributes:
        row: The runs of one method.
        place: The row's index in the ranking.
        mean: The mean over the unknown sets.
        rank: The row's rank, from 1. Rows with equal means share a rank.
        verdicts: How the row compares with each ranked row, by that row's place.
    """

    row: Row
    place: int
    mean: Summary
    rank: int
    verdicts: Sequence[Verdict]

    @cached_property
    def is_untested(self) -> bool:
        """Whether the ranking has other rows, and this row could be tested against none."""
        return len(self.verdicts) > 1 and set(self.verdicts) == {Verdict.UNTESTED}


@dataclass(frozen=True)
class Ranking:
    """A run group's rows in the order of one metric at one operating point.

    Attributes:
        metric: The name of the metric.
        point: The operating point.
        ranked: The rows that have a mean, from best to worst.
        unranked: The rows that lack a set, as a mean of the other sets could flatter them.
        lead: The test of the first row against the second, if there are two.
        covers: What the tests of all pairs account for.
        untested_reasons: Why some pairs have no test.
    """

    metric: str
    point: OperatingPoint
    ranked: list[RankedRow]
    unranked: list[Row]
    lead: PairVerdict | None
    covers: list[Covers]
    untested_reasons: list[str]

    @property
    def rows(self) -> list[Row]:
        return [*(ranked.row for ranked in self.ranked), *self.unranked]

    @property
    def address(self) -> str:
        return addresses.of_ranking(self.metric, self.point)

    def rivals(self, ranked: RankedRow, verdict: Verdict) -> list[RankedRow]:
        """Return the other rows against which a row has this verdict, from best to worst."""
        return [
            rival
            for rival, its_verdict in zip(self.ranked, ranked.verdicts, strict=True)
            if its_verdict is verdict and rival is not ranked
        ]


class Rankings:
    """All rankings of one run group. The pages and the downloads share each ranking's tests."""

    def __init__(self, run_group: RunGroup) -> None:
        self.run_group = run_group
        self._made: dict[tuple[str, OperatingPoint], Ranking] = {}

    @cached_property
    def usual_metric(self) -> str:
        """The metric that the data set's literature shows first."""
        return next(
            (name for name in self.run_group.convention.metrics if name in METRICS), "auroc"
        )

    @cached_property
    def offered(self) -> list[tuple[str, OperatingPoint]]:
        """The metrics and points that have any figure, with the usual metric first.

        A group with no figure at all keeps one ranking, which shows what became of its runs.
        """
        with_figures = [
            (metric, point)
            for metric in dict.fromkeys([self.usual_metric, *METRICS])
            for point in addresses.points_of(metric)
            if self._has_figures(metric, point)
        ]
        return with_figures or [(self.usual_metric, NATIVE)]

    def by(self, metric: str, point: OperatingPoint) -> Ranking:
        if (metric, point) not in self._made:
            self._made[metric, point] = self._rank(metric, point)
        return self._made[metric, point]

    def _has_figures(self, metric: str, point: OperatingPoint) -> bool:
        group = self.run_group
        return any(
            row.by_seed(column, metric, point) for row in group.rows for column in group.measured
        )

    def _rank(self, metric: str, point: OperatingPoint) -> Ranking:
        group = self.run_group
        places = best_first(group.rows, group.mean, metric, point)
        rows = [row for row, _, _ in places]
        pairs = self._test(rows, metric, point)
        ranked = [
            RankedRow(row, place, mean, rank, [pair.verdict for pair in pairs[place]])
            for place, (row, mean, rank) in enumerate(places)
        ]
        ranked_labels = {row.label for row in rows}
        distinct = dict.fromkeys(
            pair for place, line in enumerate(pairs) for pair in line[place + 1 :]
        )
        return Ranking(
            metric,
            point,
            ranked,
            unranked=[row for row in group.rows if row.label not in ranked_labels],
            lead=pairs[0][1] if len(rows) > 1 else None,
            covers=sorted({pair.covers for pair in distinct if pair.covers}),
            untested_reasons=list(dict.fromkeys(pair.reason for pair in distinct if pair.reason)),
        )

    def _test(self, rows: list[Row], metric: str, point: OperatingPoint) -> list[list[PairVerdict]]:
        """Test each pair of rows. With no correction, a verdict depends on no third row."""
        test = partial(
            column_ranks.verdicts,
            column=self.run_group.mean,
            metric=metric,
            point=point,
            corrected=False,
        )
        pairs = test(rows, bootstrap=False)
        is_usual = metric in self.run_group.convention.metrics and point == NATIVE
        if is_usual or (metric, point) in HEADLINES:
            for place, line in enumerate(test(rows[:BOOTSTRAPPED_ROWS], bootstrap=True)):
                pairs[place][: len(line)] = line
        return pairs


def best_first(
    rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint
) -> list[tuple[Row, Summary, int]]:
    """Return the rows that have a figure in a column, each with that figure and its rank."""
    sign = column_ranks.sign_of(metric)
    scored = [
        (row, summary) for row in rows if (summary := row.value(column, metric, point).summary)
    ]
    scored.sort(key=lambda pair: -sign * pair[1].mean)
    rank_by_mean: dict[float, int] = {}
    return [
        (row, summary, rank_by_mean.setdefault(summary.mean, place))
        for place, (row, summary) in enumerate(scored, 1)
    ]
