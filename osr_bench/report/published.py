"""Look up the figures that papers report. Tables show them beside ours, and never rank them."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.planning.paper import AOSR_BETA
from osr_bench.results.grouping import RunGroup, starting_weights
from osr_bench.results.labels import show_value, with_settings
from osr_bench.results.pooling import Column, Row

_OPENOOD = "the OpenOOD v1.5 leaderboard of July 2025, on the network that each row names"
_OPENOOD_URL = "https://zjysteven.github.io/OpenOOD/"
_OUR_NAMES = {"msp": "softmax", "ebo": "energy", "mds": "mahalanobis", "mds++": "mahalanobis++"}


@dataclass(frozen=True)
class Quote:
    """One method's published figures, for one data set and metric."""

    method: str
    source: str
    url: str
    values: dict[str, float]  # by unknown set, or by group of sets
    our_name: str  # our name for the method
    accuracy: float | None = None

    def counterpart(self, run_group: RunGroup) -> Row | None:
        """Return our row of the method with its default parameters, or else `reproduce`'s row."""
        row = self._row_with({}, run_group)
        beta = AOSR_BETA.get(run_group.spec.dataset.name)
        if row is None and self.our_name == "aosr" and beta:
            return self._row_with({"beta": beta}, run_group)
        return row

    def _row_with(self, params: dict[str, float], run_group: RunGroup) -> Row | None:
        label = with_settings(self.our_name, {name: show_value(params[name]) for name in params})
        rows = (row for row in run_group.rows if row.request.params == params)
        return next(
            (row for row in rows if row.short_label == label and not row.spec.trainer), None
        )

    def difference(
        self, run_group: RunGroup, column: Column, metric: str, point: OperatingPoint
    ) -> float | None:
        """Return our figure minus the published figure, if there are both."""
        row = self.counterpart(run_group)
        summary = row.value(column, metric, point).summary if row else None
        if summary is None or column.name not in self.values:
            return None
        return summary.mean - self.values[column.name]


def quotes(run_group: RunGroup, metric: str, point: OperatingPoint) -> list[Quote]:
    """Return the published figures that compare with a group's. No paper weights its unknowns."""
    if point.unknown_share is not None and METRICS[metric].weighted:
        return []
    if not _follows_published_protocol(run_group):
        return []
    data = run_group.spec.dataset
    name = f"{data.name} with {data.share_title}" if data.known_share else data.name
    return list(_all_quotes().get((name, metric), {}).values())


def beside(run_group: RunGroup, metric: str, point: OperatingPoint) -> list[Quote]:
    """Return the quotes of the group's methods, or all quotes if none is of such a method."""
    by_name = sorted(quotes(run_group, metric, point), key=lambda quote: quote.method.lower())
    if run_group.spec.encoder:  # The encoders differ, so our row of a method does not stand for it.
        return by_name
    return [quote for quote in by_name if quote.counterpart(run_group)] or by_name


def _follows_published_protocol(run_group: RunGroup) -> bool:
    name = run_group.spec.dataset.name
    data = run_group.rows[0].request.data
    is_users_data_of_same_name = data.reference != name
    if is_users_data_of_same_name or data.unknown_classes or run_group.spec.auxiliary:
        return False
    if run_group.spec.dataset.full_spectrum or run_group.spec.recipe.is_zero_shot:
        return False
    # The papers train their networks, but on OpenOOD and on texts, trained weights are the rule.
    starts_trained = name.startswith("openood-") or run_group.spec.encoder is not None
    return starts_trained or starting_weights(run_group.spec) == "scratch"


@cache
def _all_quotes() -> dict[tuple[str, str], dict[str, Quote]]:
    """Return the quotes by data set and metric, and then by method."""
    by_table = defaultdict[tuple[str, str], dict[str, Quote]](dict)
    for row in _csv_rows("published.csv"):
        by_method = by_table[row["dataset"], row["metric"]]
        name = row["method"]
        quote = by_method.setdefault(name, Quote(name, row["source"], row["url"], {}, name.lower()))
        quote.values[row["unknown"]] = float(row["value"])
    for row in _csv_rows("published-openood.csv"):
        quote = _openood_quote(row)
        by_table[row["dataset"], "auroc"][quote.method] = quote
    return dict(by_table)


def _openood_quote(row: dict[str, str]) -> Quote:
    def fraction(column: str) -> float:
        return round(float(row[column] or 0) / 100, 6)

    method = row["method"].lower()
    return Quote(
        method=f"{row['method']}, {row['network']}",
        source=_OPENOOD,
        url=_OPENOOD_URL,
        values={"near": fraction("near"), "far": fraction("far")},
        our_name=_OUR_NAMES.get(method, method),
        accuracy=fraction("accuracy") or None,
    )


def _csv_rows(file_name: str) -> "csv.DictReader[str]":
    text = files("osr_bench.report").joinpath(file_name).read_text(encoding="utf-8")
    return csv.DictReader(text.splitlines())
