"""Write the leaderboard's main rankings as one page of Markdown."""

from collections.abc import Sequence
from dataclasses import replace

from osr_bench.core import progress
from osr_bench.evaluation.operating import CALIBRATED, NATIVE
from osr_bench.report import published
from osr_bench.report.options import Options
from osr_bench.report.site import guide, verdict_words, visitor_notes
from osr_bench.report.site.ranking import RankedRow, Ranking, Rankings
from osr_bench.report.tables import formats, notes
from osr_bench.report.tables.layout import layout
from osr_bench.report.tables.table import Table, Text
from osr_bench.results.grouping import RunGroup


def text(all_rankings: Sequence[Rankings], refused: int = 0) -> str:
    """Rank each run group by its usual metric, and by macro-F1 under both decisions."""
    parts = ["# Open-set leaderboard\n"]
    if refused:
        parts.append(f"Records that were left out as edited or damaged: {refused}.\n")
    for rankings in all_rankings:
        wanted = rankings.offered[0], ("macro_f1", NATIVE), ("macro_f1", CALIBRATED)
        for metric, point in dict.fromkeys(wanted):
            if (metric, point) in rankings.offered:
                table = _as_table(rankings.run_group, rankings.by(metric, point))
                parts.append(formats.markdown(table))
    return "\n".join(parts)


def _as_table(run_group: RunGroup, ranking: Ranking) -> Table:
    """Return the ordinary table in rank order, with each method's rank, mean and training time."""
    metric, point = ranking.metric, ranking.point
    has_quotes = point == NATIVE and bool(published.quotes(run_group, metric, point))
    options = Options((metric,), point, published=has_quotes).for_run_groups([run_group])
    table = layout([replace(run_group, rows=ranking.rows)], options)
    table.header = [table.header[0], "rank", *table.header[1:], "mean (95% interval)", "training"]
    places = [*ranking.ranked, *[None] * len(ranking.unranked)]
    for line, row, ranked in zip(table.sections[0].lines, ranking.rows, places, strict=True):
        if guide.describe_method(row).is_ours:
            line[0] = Text(f"{line[0].text} ({visitor_notes.OURS})")
        if mark := visitor_notes.unchecked_mark(row):
            line[-1] = Text(f"{line[-1].text} ({mark})")
        line.insert(1, Text(_rank_text(ranking, ranked) if ranked else ""))
        line.append(Text(_mean_text(ranked, options) if ranked else "incomplete"))
        line.append(Text(progress.duration(row.seconds("training", "fit"))))
    for section in table.sections[1:]:  # Published figures have no rank, mean or time.
        section.lines = [[line[0], Text(), *line[1:], Text(), Text()] for line in section.lines]
    _rewrite_notes(table, run_group, ranking, options)
    return table


def _rewrite_notes(table: Table, run_group: RunGroup, ranking: Ranking, options: Options) -> None:
    """Replace what the table tells the maker of its runs with what a visitor needs."""
    rows = ranking.rows
    orders = set(notes.of_defects(rows, options))
    kept = [
        verdict_words.about_leader(ranking, options),
        verdict_words.key(ranking),
        *(note for note in table.notes if note not in orders),
        *visitor_notes.of_defects(rows),
        *visitor_notes.of_empty_cells(run_group, ranking.metric, ranking.point),
    ]
    if len(run_group.mean.members) < len(run_group.measured):
        kept.append(visitor_notes.of_mean(run_group))
    if any(guide.describe_method(row).is_ours for row in rows):
        kept.append(visitor_notes.OURS_NOTE)
    if any(map(visitor_notes.unchecked_mark, rows)):
        kept.append(visitor_notes.UNCHECKED_NOTE)
    table.notes = [note for note in kept if note]
    table.advice = [note for note in table.advice if note == notes.ORACLE]


def _rank_text(ranking: Ranking, ranked: RankedRow) -> str:
    marks = "; ".join(verdict_words.marks(ranking, ranked))
    return f"{ranked.rank} ({marks})" if marks else str(ranked.rank)


def _mean_text(ranked: RankedRow, options: Options) -> str:
    mean = options.figure(ranked.mean.mean)
    if interval := ranked.mean.clipped_interval():
        low, high = map(options.figure, interval)
        return f"{mean} ({low} to {high})"
    return mean
