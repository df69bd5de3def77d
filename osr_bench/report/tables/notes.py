"""Write what stands under a table: its words' meanings, facts for its reader, and advice."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from osr_bench.errors import abbreviated_list
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import USUAL_RATE
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.tables.table import Table
from osr_bench.results import grid_winners, row_tags
from osr_bench.results.grouping import RunGroup, starting_weights
from osr_bench.results.labels import changes
from osr_bench.results.measuring import as_sentence
from osr_bench.results.pooling import Row

ORACLE = "To pick one of a method's rows by these figures is an oracle choice."
OVER_SEEDS, ONE_RUN = "Mean ± s.d. over n seeds.", "Each figure is of one run."
# Shares of accepted known samples that lie this far apart are clearly different. Methods that are
# calibrated to one rate usually differ by less.
CLEAR_GAP = 0.03


def add(
    table: Table,
    run_groups: Sequence[RunGroup],
    options: Options,
    group_names: Sequence[str] = (),
) -> None:
    """Give a table its glossary, notes, advice, key and legend.

    A note that holds for only some groups names them by `group_names`, or else by their titles.
    """
    group_names = group_names or [options.name_of_run_group(group) for group in run_groups]
    table.glossary = _glossary(table, run_groups, options)
    table.notes += _gathered(_facts, run_groups, group_names, options)
    table.advice += _gathered(_advice, run_groups, group_names, options)
    _add_for_caption(table, run_groups, options)


def with_seed_count(key: Sequence[str], count: str) -> list[str]:
    """Return a table's key with the number of seeds in place of "n"."""
    return [text.replace(" n ", f" {count} ") if text == OVER_SEEDS else text for text in key]


def key_to_defects(rows: Sequence[Row]) -> list[str]:
    """Return the caption's brief form of `of_defects`, whose notes become comments."""
    return ["Has known errors: see the comments."] if any(row.defects for row in rows) else []


def of_defects(rows: Sequence[Row], options: Options) -> Iterator[str]:
    """Warn of the rows that a release is known to have got wrong."""
    names_by_defect = defaultdict(list)
    for row in rows:
        for defect in row.defects:
            names_by_defect[defect].append(options.name_of(row))
    for defect, names in names_by_defect.items():
        opening = f"Do not report {', '.join(names)} without a new run"
        yield f"{opening}: {defect}." if len(names) == 1 else f"{opening}. For each, {defect}."


def of_thresholds(rows: Sequence[Row], options: Options) -> Iterator[str]:
    """Name the rows that use a threshold for lack of a rule, and any doubts about thresholds."""
    if options.point.decision == "native":
        without_rule = [row for row in rows if _has_threshold(row) and not row.records[0].own_rule]
        if without_rule:
            names = ", ".join(map(options.name_of, without_rule))
            yield f"No rule of their own, so calibrated: {names}."
    yield from of_doubts(rows, options)


def of_doubts(rows: Sequence[Row], options: Options) -> Iterator[str]:
    """Warn of the thresholds that may accept too few known samples."""
    names_by_doubt = defaultdict(list)
    for row in rows:
        for doubt in row.doubts(options.point):
            names_by_doubt[doubt].append(options.name_of(row))
    for doubt, names in names_by_doubt.items():
        if len(names) == len(rows):
            thresholds = "The thresholds"
        else:
            thresholds = f"The threshold of {', '.join(names)}"
        yield f"{thresholds} may accept too few known samples: {doubt}."


def of_advantages(run_group: RunGroup) -> Iterator[str]:
    """Say what the runs may have seen beside the known classes."""
    if (start := starting_weights(run_group.spec)) != "scratch":
        weights = "network behind these outputs" if "given" in start else "starting weights"
        yield f"The {weights} may have seen the unknown classes."
    if run_group.spec.auxiliary:
        yield "These methods learnt from real outliers, so they are ranked apart from the others."
        files = (file for row in run_group.rows for run in row.runs for file in run.files)
        exposed = {name for file in files for name in file.content.exposed}
        if titles := [column.title for column in run_group.columns if column.name in exposed]:
            yield f"The outliers overlap or resemble these unknown sets: {', '.join(titles)}."


def of_prompts(rows: Sequence[Row]) -> Iterator[str]:
    """Spell out the prompts of zero-shot rows, for which a label has only a digest."""
    for row in rows:
        if prompts := row.spec.recipe.prompts:
            digest = changes(row.spec, row.request).get("prompts")
            name = f"prompts={digest}" if digest else "The default prompt"
            yield f"{name}: {abbreviated_list([f'“{prompt}”' for prompt in prompts])}"


def reasons(run_group: RunGroup, options: Options) -> Iterator[str]:
    """Explain the empty cells whose few words do not say it all."""
    for metric in options.metrics_of(run_group):
        for column in run_group.columns:
            for row in run_group.rows:
                reason = row.value(column, metric, options.point).reason or ""
                if reason.startswith("no data"):
                    yield f"{column.title}: {reason}."
                elif ":" in reason and row.runs:
                    yield as_sentence(reason)


def _gathered(
    notes_of: Callable[[RunGroup, Options], Iterator[str]],
    run_groups: Sequence[RunGroup],
    group_names: Sequence[str],
    options: Options,
) -> Iterator[str]:
    """Yield each note once. A note that holds for only some of the groups names those groups."""
    group_names_by_note = defaultdict(list)
    for run_group, group_name in zip(run_groups, group_names, strict=True):
        for note in dict.fromkeys(notes_of(run_group, options)):
            group_names_by_note[note].append(group_name)
    for note, names in group_names_by_note.items():
        yield note if len(names) == len(run_groups) else f"{'; '.join(names)}: {note}"


def _glossary(table: Table, run_groups: Sequence[RunGroup], options: Options) -> str:
    """Explain "native", "accepted" and the floor, as far as the table shows these words."""
    sentences = []
    if any(_shows_decision(run_group, options) for run_group in run_groups):
        if options.point.decision == "native":
            sentences.append("Native: each method rejects by its own rule.")
        sentences.append("Accepted: the share of known test samples not rejected.")
    if _shows_floor(table, run_groups, options):
        sentences.append("Floor: the macro-F1 if nothing is rejected.")
    return " ".join(sentences)


def _add_for_caption(table: Table, run_groups: Sequence[RunGroup], options: Options) -> None:
    rows = [row for run_group in run_groups for row in run_group.rows]
    table.key += key_to_defects(rows)
    if len(rows) > len(run_groups):
        second = ", second underlined" if options.second else ""
        table.legend.append(f"Best of each column in bold{second}.")
    if any(row.count > 1 for row in rows):
        table.key.append(OVER_SEEDS)
    else:
        table.legend.append(ONE_RUN)
    if "accepted" in table.header:
        table.legend.append("Accepted is the share of known samples not rejected.")


def _facts(run_group: RunGroup, options: Options) -> Iterator[str]:
    if chosen := grid_winners.choices(run_group, options.select, options.point):
        yield f"{options.select}: {grid_winners.RULES[chosen[0].rule]}."
    if options.published:
        yield from _of_sources(run_group, options)
    yield from _of_mean_columns(run_group, options)
    yield from run_group.caveats
    yield from row_tags.notes(run_group.rows)
    yield from of_prompts(run_group.rows)
    if _shows_decision(run_group, options):
        yield from of_thresholds(run_group.rows, options)
    for name in options.metrics_of(run_group):
        metric = METRICS[name]
        if not metric.higher_is_better:
            yield f"Lower is better for {metric.title}: the {metric.meaning}."
    yield from of_defects(run_group.rows, options)
    yield from of_advantages(run_group)


def _of_sources(run_group: RunGroup, options: Options) -> Iterator[str]:
    """Say where the published figures come from."""
    methods_by_source = defaultdict(list)
    for metric in options.metrics_of(run_group):
        for quote in published.beside(run_group, metric, options.point):
            methods_by_source[quote.source].append(quote.method)
    if not methods_by_source:
        return
    if run_group.convention.groups:  # such a benchmark has one source for all its methods
        credit = f"Source: {next(iter(methods_by_source))}"
    else:
        credit = "; ".join(
            f"{', '.join(methods)}: {source}" for source, methods in methods_by_source.items()
        )
    yield f"Quoted, not measured here; in brackets, ours minus theirs. {credit}."


def _of_mean_columns(run_group: RunGroup, options: Options) -> Iterator[str]:
    for column in options.columns_of(run_group):
        if not column.members:
            continue
        members = ", ".join(map(options.name_of_column, column.members))
        note = f"{options.name_of_column(column)}: the mean of {members}"
        if not all(member.identity for member in column.members):
            note += ", once all have results"
        yield f"{note}."


def _advice(run_group: RunGroup, options: Options) -> Iterator[str]:
    metrics = options.metrics_of(run_group)
    yield from _of_unequal_acceptance(run_group, options)
    if options.published:
        quotes = (published.beside(run_group, metric, options.point) for metric in metrics)
        if not any(quotes):
            yield "No published figures are comparable with this table."
    for row in run_group.rows:
        if row.failures:
            seeds = ", ".join(str(failure.spec.seed) for failure in row.failures)
            error = row.failures[0].error.splitlines()[0]
            yield f"{row.shown_label} failed on seed {seeds}: {error}"
    yield from reasons(run_group, options)
    for metric in metrics:
        if note := run_group.convention.notes.get(metric):
            yield note
    if grid_winners.grids(run_group):
        yield ORACLE


def _of_unequal_acceptance(run_group: RunGroup, options: Options) -> Iterator[str]:
    """Point to `--accept` if the methods' own rules accept clearly different shares."""
    if options.point.decision != "native" or not _shows_decision(run_group, options):
        return
    rows = [row for row in run_group.rows if _has_threshold(row)]  # `--accept` needs a threshold
    if not any(row.records[0].own_rule for row in rows):
        return
    summaries = (row.known_sample_summary("known_recall", options.point) for row in rows)
    shares = [summary.mean for summary in summaries if summary]
    if not shares or max(shares) - min(shares) < CLEAR_GAP:
        return
    if options.table_command:
        remedy = f"run: {options.table_command} --accept {USUAL_RATE}"
    else:
        remedy = f"add --accept {USUAL_RATE} to the table command."
    yield (
        f"The methods accept different shares of the known samples, from {min(shares):.0%} to "
        f"{max(shares):.0%}. To compare them at one rate, {remedy}"
    )


def _has_threshold(row: Row) -> bool:
    return bool(row.runs) and row.records[0].threshold is not None


def _shows_decision(run_group: RunGroup, options: Options) -> bool:
    return any(METRICS[metric].needs_decision for metric in options.metrics_of(run_group))


def _shows_floor(table: Table, run_groups: Sequence[RunGroup], options: Options) -> bool:
    """Return whether the floor is a metric of the table, or stands in a section under it."""
    if any("floor" in options.metrics_of(run_group) for run_group in run_groups):
        return True
    asides = (section for section in table.sections if section.aside)
    names = (section.heading or section.lines[0][0].text for section in asides)
    return METRICS["floor"].title in names
