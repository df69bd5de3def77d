"""Make the entries and the tables of `osr-bench compare`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report.options import Options
from osr_bench.report.tables import notes, significance_notes, titles
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import paired_differences
from osr_bench.results.column_ranks import Covers, Verdict
from osr_bench.results.grouping import RunGroup
from osr_bench.results.measuring import as_sentence
from osr_bench.results.paired_differences import PairedDifference
from osr_bench.results.pooling import Row

UNTESTED = "not tested"
MAX_EXTRA_DIGITS = 3


@dataclass(frozen=True)
class Difference:
    """An entry of `compare`: the first method minus the second, with its 95% interval."""

    table: str
    unknown: str
    n: int
    difference: float | None
    low: float | None
    high: float | None
    verdict: str
    caveat: str | None
    metric: str
    accepted_a: float | None  # the share of known samples, if the metric needs a decision
    accepted_b: float | None
    covers: str | None  # "seeds" or "test samples", if there was a test
    p: float | None
    reason: str | None  # why there was no test


@dataclass(frozen=True)
class _Comparison:
    """Two rows of one run group, with their differences in one metric."""

    run_group: RunGroup
    a: Row
    b: Row
    metric: str
    columns: list[PairedDifference]


def differences(
    run_groups: Sequence[RunGroup], a: str, b: str, options: Options
) -> list[Difference]:
    """Return an entry for each metric and column in which the methods `a` and `b` meet."""
    comparisons = _comparisons(run_groups, a, b, options)
    return [entry for comparison in comparisons for entry in _entries(comparison, options)]


def tables(
    run_groups: Sequence[RunGroup], a: str, b: str, options: Options, format: str
) -> list[Table]:
    """Return a table for each run group and metric, with the names that apply in `format`."""
    comparisons = _comparisons(run_groups, a, b, options)
    return [_table(comparison, options.for_format(format)) for comparison in comparisons]


def _comparisons(
    run_groups: Sequence[RunGroup], a: str, b: str, options: Options
) -> Iterator[_Comparison]:
    for run_group, row_a, row_b in paired_differences.row_pairs(run_groups, a, b, options.names):
        for metric in options.metrics_of(run_group):
            columns = paired_differences.by_column(run_group, row_a, row_b, metric, options.point)
            yield _Comparison(run_group, row_a, row_b, metric, list(columns))


def _entries(comparison: _Comparison, options: Options) -> Iterator[Difference]:
    accepted_a, accepted_b = _accepted(comparison, options)
    caveats = _caveats(comparison, options)
    for paired in comparison.columns:
        test = paired.test
        low, high = test.estimate.interval() if test.estimate else (None, None)
        limits = [significance_notes.OF_BOOTSTRAP] if test.covers is Covers.TEST_SAMPLES else []
        yield Difference(
            table=comparison.run_group.title,
            unknown=paired.column_title,
            n=test.summary.n if test.summary else 0,
            difference=test.summary.mean if test.summary else None,
            low=low,
            high=high,
            verdict=_verdict(comparison, paired, options),
            caveat=" ".join([*limits, *caveats]) or None,
            metric=comparison.metric,
            accepted_a=accepted_a,
            accepted_b=accepted_b,
            covers=test.covers.value if test.covers else None,
            p=test.estimate.p_value() if test.estimate else None,
            reason=paired.why_empty or test.reason,
        )


def _table(comparison: _Comparison, options: Options) -> Table:
    entries = list(_entries(comparison, options))
    options = _with_enough_digits(entries, options.for_run_groups([comparison.run_group]))
    a, b = options.name_of(comparison.a), options.name_of(comparison.b)
    subject = f"{a} minus {b}, {options.subject([comparison.metric])}"
    if options.percent:
        subject += ", in percentage points"
    title, *short_titles = titles.from_full_to_short([comparison.run_group], subject, options)
    header = ["unknown", "difference", "95% interval", "n", "covers", "verdict"]
    lines = [_line(entry, options) for entry in entries]
    table = Table(title, header, [Section("", lines)], short_titles=short_titles)

    accepted_a, accepted_b = _accepted(comparison, options)
    if accepted_a is not None and accepted_b is not None:
        shares = f"{a} accepts {accepted_a:.1%} and {b} {accepted_b:.1%}"
        table.notes.append(f"Of the known test samples, {shares}.")
    if any(entry.covers == Covers.TEST_SAMPLES for entry in entries):
        table.notes.append(significance_notes.OF_BOOTSTRAP)
        table.key.append("A paired bootstrap covers the test samples, and not the training.")
    table.notes += _caveats(comparison, options)
    table.key += notes.key_to_defects([comparison.a, comparison.b])
    for paired in comparison.columns:
        if paired.why_empty and ":" in paired.why_empty:  # An explanation follows the colon.
            table.advice.append(as_sentence(paired.why_empty))
        elif paired.test.reason and not paired.why_empty:
            table.advice.append(significance_notes.why_untested(paired.test.reason))
    table.advice = list(dict.fromkeys(table.advice))
    return table


def _line(entry: Difference, options: Options) -> list[Text]:
    difference = interval = ""
    if entry.difference is not None:
        difference = options.figure(entry.difference, "+")
    if entry.low is not None and entry.high is not None:
        interval = f"{options.figure(entry.low, '+')} to {options.figure(entry.high, '+')}"
    name = options.names.get(entry.unknown, entry.unknown)
    cells = name, difference, interval, str(entry.n), entry.covers or "", entry.verdict
    return [Text(cell) for cell in cells]


def _with_enough_digits(entries: Sequence[Difference], options: Options) -> Options:
    """Add decimals until no interval that excludes 0 seems to end at 0."""
    nearest = math.inf
    for entry in entries:
        if entry.low is not None and entry.high is not None and entry.low * entry.high > 0:
            nearest = min(nearest, abs(entry.low), abs(entry.high))
    for _ in range(MAX_EXTRA_DIGITS):
        if float(options.figure(nearest)) == 0:
            options = replace(options, digits=(options.digits or 0) + 1)
    return options


def _verdict(comparison: _Comparison, paired: PairedDifference, options: Options) -> str:
    test = paired.test
    if paired.why_empty:
        return paired.why_empty.partition(":")[0]
    if paired.verdict is Verdict.UNTESTED or test.summary is None:
        return UNTESTED
    if paired.verdict is Verdict.TIED:
        witnesses = f"{test.summary.n} seeds" if test.covers is Covers.SEEDS else "the test samples"
        return f"{witnesses} cannot tell"
    better = comparison.a if paired.verdict is Verdict.BETTER else comparison.b
    return f"{options.name_of(better)} is better"


def _accepted(comparison: _Comparison, options: Options) -> list[float | None]:
    """Return the share of known samples that each row accepts, if the metric needs a decision."""
    if not METRICS[comparison.metric].needs_decision:
        return [None, None]
    rows = comparison.a, comparison.b
    summaries = (row.known_sample_summary("known_recall", options.point) for row in rows)
    return [summary.mean if summary else None for summary in summaries]


def _caveats(comparison: _Comparison, options: Options) -> list[str]:
    rows = [comparison.a, comparison.b]
    caveats = [*comparison.run_group.caveats, *notes.of_defects(rows, options)]
    if METRICS[comparison.metric].needs_decision:
        caveats += notes.of_thresholds(rows, options)
    return caveats
