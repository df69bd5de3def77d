"""A flat entry for each cell, for CSV and JSON. Figures are fractions, whatever a table shows."""

from collections.abc import Iterator, Sequence
from typing import Any

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.results import column_ranks, grid_winners
from osr_bench.results.grouping import RunGroup, start_of
from osr_bench.results.pooling import Column, Row

Entry = dict[str, Any]


def entries(run_groups: Sequence[RunGroup], options: Options) -> Iterator[Entry]:
    for run_group in run_groups:
        columns = options.columns_of(run_group)
        for metric in options.metrics_of(run_group):
            blank = _blank(run_group, metric, options)
            yield from (blank | one for one in _measured(run_group, columns, metric, options))
            if options.published:
                yield from (blank | one for one in _quoted(run_group, columns, metric, options))


def _blank(run_group: RunGroup, metric: str, options: Options) -> Entry:
    return {
        "dataset": run_group.spec.dataset.name,
        "unknown": None,
        "method": None,
        "metric": metric,
        "decision": options.point.decision,
        **dict.fromkeys(("mean", "sd", "n", "reason", "floor", "accuracy", "failed")),
        "preset": run_group.spec.preset,
        "weights": start_of(run_group.spec),
        "data": run_group.spec.dataset.identity()[:8],
        "selection": None,
        "quoted": False,
        "source": None,
        "difference": None,
        "caveat": " ".join(run_group.caveats) or None,
        "auxiliary": run_group.spec.auxiliary and run_group.spec.auxiliary.name,
        "accept": None,
        "accepted": None,
        "unknown_share": options.point.unknown_share,
        **dict.fromkeys(("threshold_caveat", "behind_best", "name", "url", "warnings")),
    }


def _measured(
    run_group: RunGroup, columns: Sequence[Column], metric: str, options: Options
) -> Iterator[Entry]:
    point, chosen = options.point, grid_winners.choices(run_group, options.select, options.point)
    behind = {
        (row.label, column): mark
        for column in (columns if options.significance else ())
        for row, mark in zip(
            run_group.rows,
            column_ranks.behind_the_best(run_group.rows, column, metric, point),
            strict=True,
        )
    }
    for rule, row in [*((None, row) for row in run_group.rows), *((c.rule, c.row) for c in chosen)]:
        about = _about(row, metric, options)
        for column in columns:
            value, floor = (row.value(column, name, point) for name in (metric, "floor"))
            summary = value.summary
            yield about | {
                "unknown": column.title,
                "method": f"{rule}: {row.label}" if rule else row.label,
                "mean": summary and summary.mean,
                "sd": summary and summary.sd,
                "n": summary.n if summary else 0,
                "reason": value.reason,
                "floor": floor.summary and floor.summary.mean,
                "selection": rule,
                "behind_best": behind.get((row.label, column)),
            }


def _about(row: Row, metric: str, options: Options) -> Entry:
    point, accuracy = options.point, row.of_known("accuracy", options.point)
    about = {
        "accuracy": accuracy and accuracy.mean,
        "failed": len(row.failures),
        "name": options.name_of(row),
        "warnings": "; ".join(row.defects) or None,
    }
    if not (METRICS[metric].needs_decision and row.runs):
        return about
    accepted = row.of_known("known_recall", point)
    has_rate = point.for_method(own_rule=row.records[0].own_rule).decision != "native"
    return about | {
        "accept": point.accept if has_rate else None,
        "accepted": accepted and accepted.mean,
        "threshold_caveat": "; ".join(row.doubts(point)) or None,
    }


def _quoted(
    run_group: RunGroup, columns: Sequence[Column], metric: str, options: Options
) -> Iterator[Entry]:
    for quote in published.quotes(run_group, metric, options.point):
        for column in (column for column in columns if column.name in quote.values):
            yield {
                "unknown": column.title,
                "method": f"{quote.method} (quoted)",
                "mean": quote.values[column.name],
                "decision": None,
                "preset": None,
                "quoted": True,
                "source": quote.source,
                "difference": quote.difference(run_group, column, metric, options.point),
                "name": quote.method,
                "url": quote.url,
            }
