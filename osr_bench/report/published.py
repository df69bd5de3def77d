"""Figures quoted from papers. They are shown beside ours and never ranked with them."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from osr_bench.report.sheets import Sheet, start_of


@dataclass(frozen=True)
class Quote:
    method: str
    source: str
    values: dict[str, float]  # by unknown set, or by group
    ours: str  # our name for the method
    accuracy: float | None = None


_OPENOOD = "the OpenOOD v1.5 leaderboard of July 2025, on the network that each row names"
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
        quote = methods.setdefault(name, Quote(name, row["source"], {}, name.lower()))
        quote.values[row["unknown"]] = float(row["value"])
    for row in _rows("published-openood.csv"):
        near, far, accuracy = (
            round(float(row[k] or 0) / 100, 6) for k in ("near", "far", "accuracy")
        )
        name, ours = f"{row['method']}, {row['network']}", row["method"].lower()
        quote = Quote(
            name, _OPENOOD, {"near": near, "far": far}, _OURS.get(ours, ours), accuracy or None
        )
        quotes.setdefault((row["dataset"], "auroc"), {})[name] = quote
    return quotes


def quotes(sheet: Sheet, metric: str) -> list[Quote]:
    """None for a user's own data of the same name, with classes held out, or with auxiliary data.

    Nor for networks that were not trained here, except on OpenOOD, where checkpoints are the rule.
    """
    stored = [one for row in sheet.rows for one in (*row.records, *row.failures)]
    name, data = sheet.spec.dataset.name, stored[0].request.data
    trained_here = start_of(sheet.spec) == "scratch" or name.startswith("openood-")
    if not trained_here or data.reference != name or data.unknown_classes or sheet.spec.auxiliary:
        return []
    return list(_all().get((name, metric), {}).values())
