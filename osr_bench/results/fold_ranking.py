"""Rank the candidates of `select` over their folds, and compare each with the best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from osr_bench.evaluation.operating import RATES, OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.results import column_ranks
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row

BEST = "best"
TIED = "the folds cannot tell"
WORSE = "worse"


@dataclass(frozen=True)
class Candidate:
    """A method with one setting, and its runs on the folds."""

    label: str
    rows: Sequence[tuple[RunGroup, Row]]  # one row for each data set


@dataclass(frozen=True)
class FoldResult:
    """A candidate's figures, with Student's 95% intervals over the folds."""

    method: str
    verdict: str  # BEST, TIED, WORSE, or the reason why the candidate has no figure
    n: int = 0
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    difference: float | None = None  # this candidate minus the best candidate
    difference_low: float | None = None
    difference_high: float | None = None
    accept: float | None = None  # the rate that the folds chose, if they were asked to choose one
    accepted: float | None = None
    run: str | None = None  # the key of the best candidate's run on all known classes
    test_accuracy: float | None = None  # that run's accuracy on the known test samples
    test_accepted: float | None = None  # the share of those samples that it accepts


def ranked(
    candidates: Sequence[Candidate], metric: str, point: OperatingPoint, *, best_rate: bool = False
) -> list[tuple[Candidate, FoldResult]]:
    """Return the candidates with their results: the best first, and the incomplete last.

    With `best_rate`, each candidate is judged at the one of `RATES` that suits it best.
    """
    measured = []
    for candidate in candidates:
        own_point = _best_point(candidate, metric, point) if best_rate else point
        measured.append((candidate, own_point, _by_fold(candidate, metric, own_point)))
    n_folds = max(len(figures) for *_, figures in measured)
    complete, incomplete = [], []
    for candidate, own_point, figures in measured:
        if figures and len(figures) == n_folds:
            complete.append((candidate, own_point, figures))
        else:
            reason = _why_incomplete(candidate, metric, own_point)
            incomplete.append((candidate, FoldResult(candidate.label, reason)))
    complete.sort(key=lambda entry: -_merit(entry[2], metric))
    ranking = []
    for candidate, own_point, figures in complete:
        result = _result(candidate, figures, complete[0][2], own_point)
        ranking.append((candidate, replace(result, accept=own_point.accept if best_rate else None)))
    return ranking + incomplete


def _merit(figures: dict[int, float], metric: str) -> float:
    return column_ranks.sign_of(metric) * sum(figures.values())


def _best_point(candidate: Candidate, metric: str, point: OperatingPoint) -> OperatingPoint:
    """Return the point at the best rate that the most folds reach. Of equals, the highest wins."""

    def folds_and_merit(at_rate: OperatingPoint) -> tuple[int, float]:
        figures = _by_fold(candidate, metric, at_rate)
        return len(figures), _merit(figures, metric)

    return max((replace(point, accept=rate) for rate in reversed(RATES)), key=folds_and_merit)


def _by_fold(candidate: Candidate, metric: str, point: OperatingPoint) -> dict[int, float]:
    """Return each fold's mean figure over the data sets, for the folds that all of them have."""
    by_dataset = [row.by_seed(run_group.mean, metric, point) for run_group, row in candidate.rows]
    folds = (fold for fold in by_dataset[0] if all(fold in figures for figures in by_dataset))
    return {fold: sum(figures[fold] for figures in by_dataset) / len(by_dataset) for fold in folds}


def _result(
    candidate: Candidate,
    figures: dict[int, float],
    best_figures: dict[int, float],
    point: OperatingPoint,
) -> FoldResult:
    summary = Summary.of(list(figures.values()))
    low, high = summary.clipped_interval() or (None, None)
    recalls = _by_fold(candidate, "known_recall", point)
    accepted = sum(recalls.values()) / len(recalls) if recalls else None
    result = FoldResult(
        candidate.label, BEST, summary.n, summary.mean, low, high, accepted=accepted
    )
    if figures is best_figures:
        return result
    difference = Summary.of([figures[fold] - best_figures[fold] for fold in figures])
    low, high = difference.interval() or (0.0, 0.0)
    return replace(
        result,
        verdict=TIED if low <= 0 <= high else WORSE,
        difference=difference.mean,
        difference_low=low,
        difference_high=high,
    )


def _why_incomplete(candidate: Candidate, metric: str, point: OperatingPoint) -> str:
    for run_group, row in candidate.rows:
        if row.failures:
            return f"failed: {row.failures[0].error.splitlines()[0]}"
        if reason := row.value(run_group.columns[0], metric, point).reason:
            return reason
    return "incomplete"
