"""Make a flat entry for each cell of a table, for CSV and JSON. Figures are always fractions."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.statistics import Summary
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.results import column_ranks, grid_winners, shifted_columns
from osr_bench.results.column_ranks import PairVerdict, Verdict
from osr_bench.results.grouping import RunGroup, starting_weights
from osr_bench.results.pooling import Column, Row, Value
from osr_bench.results.shifted_columns import ACCEPTED, ACCURACY

Entry = dict[str, Any]


def entries(run_groups: Sequence[RunGroup], options: Options) -> Iterator[Entry]:
    for run_group in run_groups:
        yield from of_columns(run_group, options.columns_of(run_group), options)
        yield from _of_shifted_sets(run_group, options)


def of_columns(run_group: RunGroup, columns: Sequence[Column], options: Options) -> Iterator[Entry]:
    for metric in options.metrics_of(run_group):
        template = _template(run_group, metric, options)
        for fields in _measured(run_group, columns, metric, options):
            yield template | fields
        if options.published:
            for fields in _quoted(run_group, columns, metric, options):
                yield template | fields


def _of_shifted_sets(run_group: RunGroup, options: Options) -> Iterator[Entry]:
    """Yield the accepted share and the accuracy of each row on each shifted known set."""
    columns = shifted_columns.columns_of(run_group.rows)
    for figure, row, column in product((ACCEPTED, ACCURACY), run_group.rows, columns):
        value = column.value(row, figure, options.point)
        yield (
            _template(run_group, f"shifted_{figure}", options)
            | _row_fields(row, "known_recall" if figure == ACCEPTED else "accuracy", options)
            | _value_fields(value)
            | {"method": row.label, "shifted": column.title}
        )


def _value_fields(value: Value) -> Entry:
    summary = value.summary
    return {
        "mean": _mean(summary),
        "sd": summary.sd if summary else None,
        "n": summary.n if summary else 0,
        "reason": value.reason,
    }


def _template(run_group: RunGroup, metric: str, options: Options) -> Entry:
    """Return every field in its order, with the values that all of a table's entries share."""
    spec = run_group.spec
    fields = {
        "dataset": spec.dataset.name,
        "unknown": None,
        "method": None,
        "metric": metric,
        "decision": options.point.decision,
        **dict.fromkeys(("mean", "sd", "n", "reason", "floor", "accuracy", "failed")),
        "preset": spec.preset,
        "weights": starting_weights(spec),
        "data": spec.dataset.identity()[:8],
        "selection": None,
        "quoted": False,
        "source": None,
        "difference": None,
        "caveat": " ".join(run_group.caveats) or None,
        "auxiliary": spec.auxiliary.name if spec.auxiliary else None,
        "accept": None,
        "accepted": None,
        "unknown_share": options.point.unknown_share,
        **dict.fromkeys(("threshold_caveat", "behind_best", "name", "url", "warnings")),
    }
    if options.significance:
        fields |= dict.fromkeys(("against_best", "test_covers", "untested_reason"))
    share = spec.dataset.known_share
    return fields | {"known_share": share} if share else fields


def _measured(
    run_group: RunGroup, columns: Sequence[Column], metric: str, options: Options
) -> Iterator[Entry]:
    """Yield the fields of each of our cells. A row that `--select` chose appears a second time."""
    point = options.point
    rows: list[tuple[Row, str, str | None]] = [(row, row.label, None) for row in run_group.rows]
    for choice in grid_winners.choices(run_group, options.select, point):
        rows.append((choice.row, choice.label, choice.rule))
    tests = {}
    if options.significance:
        for column in columns:
            verdicts = column_ranks.against_the_best(run_group.rows, column, metric, point)
            for row, verdict in zip(run_group.rows, verdicts, strict=True):
                has_figure = row.value(column, metric, point).summary is not None
                tests[row.label, column] = _test_fields(verdict) if has_figure else {}
    for row, label, selection_rule in rows:
        row_fields = _row_fields(row, metric, options)
        for column in columns:
            yield row_fields | {
                "unknown": column.title,
                "method": label,
                **_value_fields(row.value(column, metric, point)),
                "floor": _mean(row.value(column, "floor", point).summary),
                "selection": selection_rule,
                **tests.get((row.label, column), {}),
            }


def _test_fields(against_best: PairVerdict | None) -> Entry:
    """Return the fields of `--significance`. The best row itself has no verdict."""
    if against_best is None:
        return {"behind_best": False, "against_best": "best"}
    verdict, covers = against_best.verdict, against_best.covers
    return {
        "behind_best": None if verdict is Verdict.UNTESTED else verdict is Verdict.WORSE,
        "against_best": verdict.value,
        "test_covers": covers.value if covers else None,
        "untested_reason": against_best.reason,
    }


def _row_fields(row: Row, metric: str, options: Options) -> Entry:
    """Return the fields that are the same in all of a row's cells."""
    point = options.point
    fields: Entry = {
        "accuracy": _mean(row.known_sample_summary("accuracy", point)),
        "failed": len(row.failures),
        "name": options.name_of(row),
        "warnings": "; ".join(row.defects) or None,
    }
    if METRICS[metric].needs_decision and row.runs:
        uses_threshold = point.for_method(own_rule=row.records[0].own_rule).decision != "native"
        fields["accept"] = point.accept if uses_threshold else None
        if point.confidence:
            fields["confidence"] = point.confidence
        fields["accepted"] = _mean(row.known_sample_summary("known_recall", point))
        fields["threshold_caveat"] = "; ".join(row.doubts(point)) or None
    return fields


def _quoted(
    run_group: RunGroup, columns: Sequence[Column], metric: str, options: Options
) -> Iterator[Entry]:
    """Yield the fields of each published figure."""
    for quote in published.quotes(run_group, metric, options.point):
        for column in columns:
            if column.name not in quote.values:
                continue
            yield {
                "unknown": column.title,
                "method": f"{quote.method} (quoted)",
                "mean": quote.values[column.name],
                # These fields describe our runs, and say nothing of a published figure.
                **dict.fromkeys(("decision", "preset", "weights", "data", "caveat", "auxiliary")),
                "quoted": True,
                "source": quote.source,
                "difference": quote.difference(run_group, column, metric, options.point),
                "name": quote.method,
                "url": quote.url,
            }


def _mean(summary: Summary | None) -> float | None:
    return summary.mean if summary else None
