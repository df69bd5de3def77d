"""Figures quoted from papers. They are shown beside ours and never ranked with them."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from osr_bench.evaluation.definitions import WEIGHTED
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.grouping import RunGroup, start_of
from osr_bench.results.pooling import Column, Row


@dataclass(frozen=True)
class Quote:
    method: str
    source: str
    url: str
    values: dict[str, float]  # by unknown set, or by group
    ours: str  # our name for the method
    accuracy: float | None = None

    def counterpart(self, run_group: RunGroup) -> Row | None:
        """Our run of the method, with its default parameters."""
        usual = (row for row in run_group.rows if not row.request.params)
        return next((row for row in usual if row.short_label == self.ours), None)

    def difference(
        self, run_group: RunGroup, column: Column, metric: str, point: OperatingPoint
    ) -> float | None:
        """Ours minus theirs."""
        row, quoted = self.counterpart(run_group), self.values.get(column.name)
        summary = row.value(column, metric, point).summary if row else None
        return summary.mean - quoted if summary and quoted is not None else None


_OPENOOD = "the OpenOOD v1.5 leaderboard of July 2025, on the network that each row names"
_OPENOOD_URL = "https://zjysteven.github.io/OpenOOD/"
_OURS = {"msp": "softmax", "ebo": "energy", "mds": "mahalanobis", "mds++": "mahalanobis++"}


def _rows(name: str) -> "csv.DictReader[str]":
    text = files("osr_bench.report").joinpath(name).read_text(encoding="utf-8")
    return csv.DictReader(text.splitlines())


@cache
def _all() -> dict[tuple[str, str], dict[str, Quote]]:
    quotes: dict[tuple[str, str], dict[str, Quote]] = {}
    for row in _rows("published.csv"):
        methods = quotes.setdefault((row["dataset"], row["metric"]), {})
        name = row["method"]
        quote = methods.setdefault(name, Quote(name, row["source"], row["url"], {}, name.lower()))
        quote.values[row["unknown"]] = float(row["value"])
    for row in _rows("published-openood.csv"):
        near, far, accuracy = (
            round(float(row[k] or 0) / 100, 6) for k in ("near", "far", "accuracy")
        )
        name, ours = f"{row['method']}, {row['network']}", row["method"].lower()
        values = {"near": near, "far": far}
        quote = Quote(name, _OPENOOD, _OPENOOD_URL, values, _OURS.get(ours, ours), accuracy or None)
        quotes.setdefault((row["dataset"], "auroc"), {})[name] = quote
    return quotes


def quotes(run_group: RunGroup, metric: str, point: OperatingPoint) -> list[Quote]:
    """None for a user's own data of the same name, with classes held out, or with auxiliary data.

    Nor for networks that were not trained here, except on OpenOOD, where checkpoints are the rule.
    Nor where the unknowns are weighted.
    """
    if point.unknown_share is not None and metric in WEIGHTED:
        return []
    name, data = run_group.spec.dataset.name, run_group.rows[0].request.data
    trained_here = start_of(run_group.spec) == "scratch" or name.startswith("openood-")
    if (
        not trained_here
        or data.reference != name
        or data.unknown_classes
        or run_group.spec.auxiliary
    ):
        return []
    return list(_all().get((name, metric), {}).values())


def beside(run_group: RunGroup, metric: str, point: OperatingPoint) -> list[Quote]:
    """Those of the run_group's methods, or all if it has none of them."""
    found = sorted(quotes(run_group, metric, point), key=lambda quote: quote.method.lower())
    return [quote for quote in found if quote.counterpart(run_group)] or found
