"""Test two rows on the test samples, where they have no seeds to compare but share a network.

Two networks that were trained separately are never tested so. Their predictions differ by the luck
of their training too, and the test samples would credit that luck to the methods.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.recipe import SCORES
from osr_bench.results import measuring
from osr_bench.results.pooling import Column, Row
from osr_bench.results.record import Record, predictions_path
from osr_bench.results.runs import Measurement, Run

if TYPE_CHECKING:
    from osr_bench.evaluation.bootstrap import Resampled

# These clauses say why a pair is untested.
NO_COMMON_SEED = "the rows have no seed in common"
TRAINED_APART = "separately trained networks need at least two seeds in common"
UNLIKE_SCORES = (
    "the given scores come with other predicted classes, or in another order, so they may be those "
    "of separately trained networks"
)
OTHER_SAMPLES = "the predictions are not those of the same test samples"
NO_PREDICTIONS = "the per-sample predictions are missing or damaged"
TOO_FEW = "a set has too few independent samples or groups for a bootstrap"
NOT_ASKED = "the bootstrap was left out"

REMEDIES = {
    NO_COMMON_SEED: "Run both with the same `--seeds`.",
    TRAINED_APART: "Add seeds with `run --seeds`.",
    UNLIKE_SCORES: "Add the scores of further trainings with `evaluate --seed`.",
    NO_PREDICTIONS: "`run --force` makes the predictions again.",
}


@dataclass(frozen=True)
class _Resamples:
    """A run's figure on the resamples of one unknown set, with what shows if two runs pair up."""

    resampled: "Resampled"
    samples: int  # a hash of the true classes and the number of unknown samples
    labels: int  # a hash of the predicted classes


def common_seeds(
    a: Row, b: Row, figures_a: Mapping[int, float], figures_b: Mapping[int, float]
) -> list[tuple[int, int]]:
    """Return the seeds of `a` and of `b` whose figures form independent pairs.

    Seeds that repeat both models give one pair. On fixed networks and data, two single models form
    a pair whatever their seeds are called.
    """
    pairs = [(seed, seed) for seed in figures_a if seed in figures_b]
    if pairs or not (figures_a and figures_b):
        return pairs[:1] if a.seeds_add_nothing and b.seeds_add_nothing else pairs
    is_fixed = a.spec.recipe.is_fixed and b.spec.recipe.is_fixed
    if is_fixed and a.count == b.count == 1 and not a.spec.dataset.varies_by_seed:
        return [(min(figures_a), min(figures_b))]
    return []


def standard_error(
    runs: tuple[Run, Run],
    column: Column,
    metric: str,
    point: OperatingPoint,
    *,
    bootstrap: bool = True,
) -> tuple[float, float] | str:
    """Return the standard error of one run's figure minus another's, and its degrees of freedom.

    If no bootstrap can be made, or `bootstrap` is false, return the reason instead. Both runs must
    have a figure in the column.
    """
    if not _may_share_a_network(runs[0].record, runs[1].record):
        return TRAINED_APART
    of_a, of_b = (_measurements(run, column) for run in runs)
    files = {measurement.file.path: measurement.file.content for measurement in (*of_a, *of_b)}
    if not all(
        predictions_path(path, record.predictions).is_file() for path, record in files.items()
    ):
        return NO_PREDICTIONS
    if not bootstrap:
        return NOT_ASKED
    from osr_bench.evaluation.bootstrap import Resampled

    pairs = []
    for measurements in zip(of_a, of_b, strict=True):
        first, second = (_resamples(measurement, metric, point) for measurement in measurements)
        if isinstance(first, str):
            return first
        if isinstance(second, str):
            return second
        are_given_scores = runs[0].record.spec.recipe.network == SCORES
        if are_given_scores and (first.samples, first.labels) != (second.samples, second.labels):
            return UNLIKE_SCORES
        if first.samples != second.samples:
            return OTHER_SAMPLES
        pairs.append((first.resampled, second.resampled))
    mean_a, mean_b = map(Resampled.mean_of, zip(*pairs, strict=True))
    return mean_a.error_of_difference(mean_b)


def _measurements(run: Run, column: Column) -> list[Measurement]:
    """Return the run's result on each unknown set that the column shows or averages."""
    return list(filter(None, (member.measurement_of(run) for member in column.members or [column])))


def _may_share_a_network(a: Record, b: Record) -> bool:
    """Return whether no training of ours can have set the two runs apart.

    Fixed networks are the same in every run. Only their predictions show whether given scores come
    from one network. A backbone that was trained twice, as on two machines, has two curves. Only
    its curve shows that a method's own network also served another run.
    """
    recipes = a.spec.recipe, b.spec.recipe
    if all(recipe.is_fixed or recipe.network == SCORES for recipe in recipes):
        return True
    if a.curve != b.curve:
        return False
    if a.spec.own_network or b.spec.own_network:
        return bool(a.curve)
    of_method = {"method", "version", "code", "params"}
    return all(value == getattr(b.spec, name) for name, value in a.spec if name not in of_method)


def _resamples(measurement: Measurement, metric: str, point: OperatingPoint) -> _Resamples | str:
    """Resample a run's figure once, however many rows it is compared with."""
    memo, key = measurement.file.memo, ("bootstrap", measurement.name, metric, point)
    if key not in memo:
        memo[key] = _resample(measurement, metric, point)
    resamples: _Resamples | str = memo[key]
    return resamples


def _resample(measurement: Measurement, metric: str, point: OperatingPoint) -> _Resamples | str:
    from osr_bench.evaluation.bootstrap import SampleSet, resample

    record, saved = measurement.file.content, measuring.predictions_of(measurement.file)
    if saved is None:
        return NO_PREDICTIONS
    unknown = saved.unknown[measurement.name]
    unknown_groups = saved.groups.get(f"unknown/{measurement.name}")
    resampled = resample(
        metric,
        point.for_method(own_rule=record.own_rule),
        saved.y,
        known=SampleSet("known", saved.known, saved.groups.get("known")),
        unknown=SampleSet(measurement.cell.digest, unknown, unknown_groups),
        validation=SampleSet("validation", saved.validation, saved.groups.get("validation")),
        n_classes=len(record.spec.dataset.classes),
    )
    if resampled is None:
        return TOO_FEW
    return _Resamples(
        resampled,
        samples=hash((saved.y.tobytes(), len(unknown.label))),
        labels=hash((saved.known.label.tobytes(), unknown.label.tobytes())),
    )
