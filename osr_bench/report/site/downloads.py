"""Write every figure of the site's rankings as CSV and as JSON, with its rank and interval."""

import json
from collections.abc import Iterator, Sequence

from osr_bench.evaluation.operating import NATIVE
from osr_bench.report.options import Options
from osr_bench.report.site import guide, visitor_notes
from osr_bench.report.site.ranking import Ranking, Rankings, best_first
from osr_bench.report.tables import formats
from osr_bench.report.tables.entries import Entry, entries
from osr_bench.results.column_ranks import Verdict
from osr_bench.results.grouping import RunGroup

_RANK_LISTS = {"tied_ranks": Verdict.TIED, "untested_ranks": Verdict.UNTESTED}
_ADDED_FIELDS = "rank", "interval_low", "interval_high", *_RANK_LISTS, "tests_cover", "ours"


def files(all_rankings: Sequence[Rankings]) -> dict[str, str]:
    """Return the text of each download, by the file's name."""
    rows = [entry for rankings in all_rankings for entry in _entries(rankings)]
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    return {
        "leaderboard.csv": formats.flat(list(map(_with_lists_as_text, rows)), "csv"),
        "leaderboard.json": f"[\n{lines}\n]\n",
    }


def _entries(rankings: Rankings) -> Iterator[Entry]:
    """Yield the entries of `table --format json` for each ranking, with the site's fields added."""
    run_group = rankings.run_group
    is_ours = {row.label: guide.describe_method(row).is_ours for row in run_group.rows}
    added = {"table": run_group.full_title, **dict.fromkeys(_ADDED_FIELDS)}
    for metric, point in rankings.offered:
        options = Options((metric,), point, published=point == NATIVE, mean=True)
        by_cell = _fields_by_cell(run_group, rankings.by(metric, point), options)
        for entry in entries([run_group], options):
            entry |= added
            if not entry["quoted"]:
                entry |= by_cell.get((entry["method"], entry["unknown"]), {})
                entry["ours"] = is_ours[entry["method"]]
            if entry["reason"]:
                entry["reason"], _ = visitor_notes.empty_cell(entry["reason"])
            yield entry


def _fields_by_cell(
    run_group: RunGroup, ranking: Ranking, options: Options
) -> dict[tuple[str, str], Entry]:
    """Return each figure's interval and its rank in its column, by the row's and column's titles.

    The column that the page ranks by also has the tests.
    """
    by_cell: dict[tuple[str, str], Entry] = {}
    for column in options.columns_of(run_group):
        for row, summary, rank in best_first(run_group.rows, column, ranking.metric, ranking.point):
            low, high = summary.clipped_interval() or (None, None)
            fields = {"rank": rank, "interval_low": low, "interval_high": high}
            by_cell[row.label, column.title] = fields
    ranked_column = run_group.measured[0] if len(run_group.measured) == 1 else run_group.mean
    for ranked in ranking.ranked:
        tests: Entry = {
            name: sorted({rival.rank for rival in ranking.rivals(ranked, verdict)})
            for name, verdict in _RANK_LISTS.items()
        }
        if not ranked.is_untested:
            tests["tests_cover"] = " or ".join(ranking.covers) or None
        by_cell[ranked.row.label, ranked_column.title] |= tests
    return by_cell


def _with_lists_as_text(entry: Entry) -> Entry:
    return entry | {name: " ".join(map(str, entry[name] or ())) for name in _RANK_LISTS}
