"""The outcome of `select`: every candidate over the folds, against the best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from osr_bench.evaluation.statistics import Summary
from osr_bench.report.options import Options
from osr_bench.report.tables import notes
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import column_ranks
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row

BEST, TIED, WORSE = "best", "the folds cannot tell", "worse"


@dataclass(frozen=True)
class Candidate:
    """With Student's 95% intervals over the folds. `difference` is this one minus the best."""

    method: str
    verdict: str  # or why it has no figure
    n: int = 0
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    accepted: float | None = None
    run: str | None = None  # the key of the best one's run on all known classes


@dataclass(frozen=True)
class Entrant:
    label: str
    rows: Sequence[tuple[RunGroup, Row]]  # one for each data set


def ranked(entrants: Sequence[Entrant], options: Options) -> list[tuple[Entrant, Candidate]]:
    """The best first. Of several data sets, a fold's figure is the mean."""
    (metric,) = options.metrics
    figures = [_by_fold(entrant, metric, options) for entrant in entrants]
    folds = max(map(len, figures))
    whole = [at for at, own in enumerate(figures) if own and len(own) == folds]
    whole.sort(key=lambda at: -column_ranks.sign_of(metric) * sum(figures[at].values()))
    found = [
        (entrants[at], _candidate(entrants[at], figures[at], figures[whole[0]], options))
        for at in whole
    ]
    others = (one for at, one in enumerate(entrants) if at not in whole)
    return found + [(one, Candidate(one.label, _reason(one, metric, options))) for one in others]


def _candidate(
    entrant: Entrant, own: dict[int, float], best: dict[int, float], options: Options
) -> Candidate:
    summary, accepted = Summary.of(list(own.values())), _by_fold(entrant, "known_recall", options)
    low, high = summary.clipped_interval() or (None, None)
    share = sum(accepted.values()) / len(accepted) if accepted else None
    found = Candidate(entrant.label, BEST, summary.n, summary.mean, low, high, accepted=share)
    if own is best:
        return found
    apart = Summary.of([own[fold] - best[fold] for fold in own])
    low, high = apart.interval() or (0.0, 0.0)
    verdict = TIED if low <= 0 <= high else WORSE
    return replace(
        found, verdict=verdict, difference=apart.mean, difference_low=low, difference_high=high
    )


def _by_fold(entrant: Entrant, metric: str, options: Options) -> dict[int, float]:
    sets = [row.by_seed(run_group.mean, metric, options.point) for run_group, row in entrant.rows]
    common = (fold for fold in sets[0] if all(fold in one for one in sets))
    return {fold: sum(one[fold] for one in sets) / len(sets) for fold in common}


def _reason(entrant: Entrant, metric: str, options: Options) -> str:
    for run_group, row in entrant.rows:
        if row.failures:
            return f"failed: {row.failures[0].error.splitlines()[0]}"
        if reason := row.value(run_group.columns[0], metric, options.point).reason:
            return reason
    return "incomplete"


def as_table(found: Sequence[tuple[Entrant, Candidate]], options: Options) -> Table:
    def figure(value: float | None, *ends: float | None, sign: str = "") -> str:
        texts = [options.figure(one, sign) for one in (value, *ends) if one is not None]
        return "{} ({} to {})".format(*texts) if len(texts) == 3 else "".join(texts)

    lines = [
        [
            Text(one.method),
            Text(figure(one.mean, one.low, one.high), bold=one.verdict == BEST),
            Text(figure(one.accepted)),
            Text(figure(one.difference, one.difference_low, one.difference_high, sign="+")),
            Text(one.verdict.partition(":")[0]),
        ]
        for _, one in found
    ]
    run_groups = list(
        {run_group.title: run_group for one, _ in found for run_group, _ in one.rows}.values()
    )
    rows = [row for entrant, _ in found for _, row in entrant.rows[:1]]
    return Table(
        f"{'; '.join(run_group.full_title for run_group in run_groups)}: {options.subject(options.metrics)}",
        ["method", "mean", "accepted", "minus the best", "verdict"],
        [Section("", lines)],
        [
            f"In each of {found[0][1].n} folds, other known classes play the unknowns. In brackets "
            "are 95% intervals over the folds. They are approximate, since folds share samples, "
            "and are not corrected for several comparisons.",
            *notes.of_thresholds(rows, options),
            *dict.fromkeys(
                note for run_group in run_groups for note in notes.of_advantages(run_group)
            ),
        ],
        [f"{one.method}: {one.verdict}" for _, one in found if ":" in one.verdict],
    )
