"""Pool the results on shifted known sets over the seeds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.results import measuring
from osr_bench.results.pooling import Row, Value

ACCURACY, ACCEPTED = "accuracy", "accepted"


@dataclass(frozen=True)
class ShiftedColumn:
    """One shifted set, in one version of its data."""

    title: str
    name: str
    identity: str

    def value(self, row: Row, figure: str, point: OperatingPoint) -> Value:
        """Return a row's `ACCURACY` or `ACCEPTED` share over its seeds, or why it has none."""
        results = [
            each.cell.accuracy if figure == ACCURACY else measuring.accepted_share(each, point)
            for run in row.runs
            for each in run.shifted
            if (each.name, each.cell.identity) == (self.name, self.identity)
        ]
        if figures := [result for result in results if not isinstance(result, str)]:
            return Value(Summary.of(figures[: row.count]))
        return Value(reason=str(results[0]) if results else "not run")


def columns_of(rows: Sequence[Row]) -> list[ShiftedColumn]:
    """Return a column for each shifted set on which any of the rows has a result."""
    measurements = (each for row in rows for run in row.runs for each in run.shifted)
    versions = dict.fromkeys((each.name, each.cell.identity) for each in measurements)
    counts = Counter(name for name, _ in versions)
    return [
        ShiftedColumn(f"{name} [{identity[:6]}]" if counts[name] > 1 else name, name, identity)
        for name, identity in versions
    ]
