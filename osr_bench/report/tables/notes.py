"""What stands under a table: facts that its reader needs, and advice for whoever made it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.tables.table import Table
from osr_bench.results import column_ranks, grid_winners, row_tags
from osr_bench.results.grouping import RunGroup, start_of
from osr_bench.results.measuring import as_sentence
from osr_bench.results.pooling import Row

ORACLE = "To pick one of a method's rows by these figures is an oracle choice."


def add(table: Table, run_groups: Sequence[RunGroup], options: Options) -> None:
    """A note that holds for only some of several run_groups says for which."""
    for notes, source in ((table.notes, facts), (table.advice, _advice)):
        holders = defaultdict(list)
        for run_group in run_groups:
            for note in dict.fromkeys(source(run_group, options)):
                holders[note].append(options.name_of_run_group(run_group))
        notes += [
            note if len(names) == len(run_groups) else f"{'; '.join(names)}: {note}"
            for note, names in holders.items()
        ]
    table.notes += [column_ranks.SIGNIFICANCE] * options.significance
    table.legend = _legend(table, run_groups, options)


def _legend(table: Table, run_groups: Sequence[RunGroup], options: Options) -> str:
    rows = [row for run_group in run_groups for row in run_group.rows]
    pooled = any(row.count > 1 for row in rows)
    words = ["Mean ± standard deviation over n seeds." if pooled else "Each row has one run."]
    if len(rows) > len(run_groups):
        words.append(
            "The best is in bold" + ", and the second is underlined" * options.second + "."
        )
    if "accepted" in table.header:
        words.append("Accepted is the share of the known test samples that are not rejected.")
    return " ".join(words)


def facts(run_group: RunGroup, options: Options) -> Iterator[str]:
    metrics = options.metrics_of(run_group)
    if chosen := grid_winners.choices(run_group, options.select, options.point):
        yield f"{options.select}: {grid_winners.RULES[chosen[0].rule]}."
    yield from _sources(run_group, options) if options.published else ()
    for group in (column for column in options.columns_of(run_group) if column.members):
        names = ", ".join(map(options.name_of_column, group.members))
        lacking = ", once all have results" * (not all(one.identity for one in group.members))
        yield f"{options.name_of_column(group)}: the mean of {names}{lacking}."
    yield from run_group.caveats
    yield from row_tags.notes(run_group.rows)
    if any(METRICS[metric].needs_decision for metric in metrics):
        yield from of_thresholds(run_group.rows, options)
    for metric in (METRICS[name] for name in metrics if not METRICS[name].higher_is_better):
        yield f"Lower is better for {metric.title}: the {metric.meaning}."
    yield from of_defects(run_group.rows, options)
    yield from of_advantages(run_group)


def of_defects(rows: Sequence[Row], options: Options) -> Iterator[str]:
    """Warn of the rows that a release is known to have got wrong."""
    names_by_defect = defaultdict(list)
    for row in rows:
        for defect in row.defects:
            names_by_defect[defect].append(options.name_of(row))
    for defect, names in names_by_defect.items():
        yield f"Do not report {', '.join(names)} without a new run: {defect}."


def of_thresholds(rows: Sequence[Row], options: Options) -> Iterator[str]:
    calibrated = (row for row in rows if row.runs and row.records[0].threshold is not None)
    bare = [options.name_of(row) for row in calibrated if not row.records[0].own_rule]
    if bare and options.point.decision == "native":
        yield f"No rule of their own, so calibrated: {', '.join(bare)}."
    yield from of_doubts(rows, options)


def of_doubts(rows: Sequence[Row], options: Options) -> Iterator[str]:
    doubted = defaultdict(list)
    for row in rows:
        for doubt in row.doubts(options.point):
            doubted[doubt].append(options.name_of(row))
    for doubt, names in doubted.items():
        whose = (
            "The thresholds" if len(names) == len(rows) else f"The threshold of {', '.join(names)}"
        )
        yield f"{whose} may accept too few known samples: {doubt}."


def of_advantages(run_group: RunGroup) -> Iterator[str]:
    if (start := start_of(run_group.spec)) != "scratch":
        weights = "network behind these outputs" if "given" in start else "starting weights"
        yield f"The {weights} may have seen the unknown classes."
    if run_group.spec.auxiliary:
        yield "These methods learnt from real outliers, so they are ranked apart from the others."
        files = (file for row in run_group.rows for run in row.runs for file in run.files)
        exposed = {name for file in files for name in file.content.exposed}
        if titles := [column.title for column in run_group.columns if column.name in exposed]:
            yield f"The outliers overlap or resemble these unknown sets: {', '.join(titles)}."


def _sources(run_group: RunGroup, options: Options) -> Iterator[str]:
    sources = defaultdict(list)
    for metric in options.metrics_of(run_group):
        for quote in published.beside(run_group, metric, options.point):
            sources[quote.source].append(quote.method)
    if sources:
        listed = "; ".join(f"{', '.join(names)}: {source}" for source, names in sources.items())
        listed = f"Source: {next(iter(sources))}" if run_group.convention.groups else listed
        yield f"Quoted, not measured here; in brackets, ours minus theirs. {listed}."


def _advice(run_group: RunGroup, options: Options) -> Iterator[str]:
    metrics, point = options.metrics_of(run_group), options.point
    if options.published and not any(published.beside(run_group, one, point) for one in metrics):
        yield "No published figures are comparable with this table."
    for row in run_group.rows:
        if row.failures:
            seeds = ", ".join(str(failure.spec.seed) for failure in row.failures)
            error = row.failures[0].error.splitlines()[0]
            yield f"{row.short_label} failed on seed {seeds}: {error}"
    yield from reasons(run_group, options)
    yield from filter(None, map(run_group.convention.notes.get, metrics))
    if options.significance and all(row.count < 2 for row in run_group.rows):
        yield "One seed supports no difference. Add some with `run --seeds`."
    if grid_winners.grids(run_group):
        yield ORACLE


def reasons(run_group: RunGroup, options: Options) -> Iterator[str]:
    """Why cells are empty, where their few words do not say it all."""
    for metric in options.metrics_of(run_group):
        for row, column in (
            (row, column) for column in run_group.columns for row in run_group.rows
        ):
            reason = row.value(column, metric, options.point).reason or ""
            if reason.startswith("no data"):
                yield f"{column.title}: {reason}."
            elif ":" in reason and row.runs:
                yield as_sentence(reason)
