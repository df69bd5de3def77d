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
    values: dict[str, float]  # by unknown set


@cache
def _all() -> dict[tuple[str, str], dict[str, Quote]]:
    quotes: dict[tuple[str, str], dict[str, Quote]] = {}
    text = files("osr_bench.report").joinpath("published.csv").read_text(encoding="utf-8")
    for row in csv.DictReader(text.splitlines()):
        methods = quotes.setdefault((row["dataset"], row["metric"]), {})
        quote = methods.setdefault(row["method"], Quote(row["method"], row["source"], {}))
        quote.values[row["unknown"]] = float(row["value"])
    return quotes


def quotes(sheet: Sheet, metric: str) -> list[Quote]:
    """None for a user's own data of the same name, or for networks that were not trained here."""
    stored = [one for row in sheet.rows for one in (*row.records, *row.failures)]
    name = sheet.spec.dataset.name
    if start_of(sheet.spec) != "scratch" or stored[0].request.data.reference != name:
        return []
    return list(_all().get((name, metric), {}).values())
