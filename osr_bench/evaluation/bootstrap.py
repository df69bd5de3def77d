"""Measure a detector again on resampled test samples, to see how much its figure owes to chance.

The draws depend only on a set's name and size. Two detectors that are resampled apart therefore
meet the same draws, and the differences of their figures are those of a paired bootstrap.
"""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from osr_bench.dataset import Array
from osr_bench.evaluation.definitions import METRICS, Basis
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.ranking import Sweep
from osr_bench.evaluation.tallies import Tally
from osr_bench.method import Prediction

RESAMPLES = 500  # This many give a standard error to within about 3%.
FEWEST_UNITS = 20  # With fewer independent samples or groups in a set, the intervals fail.


@dataclass(frozen=True)
class SampleSet:
    """A detector's predictions on one set of samples.

    Attributes:
        name: The set's identity. Sets with other names are drawn independently.
        prediction: The prediction for each sample.
        groups: A number for each sample. Samples with the same number are drawn together.
    """

    name: str
    prediction: Prediction
    groups: Array | None = None

    @cached_property
    def unit_of_sample(self) -> Array:
        """The index of the unit with which each sample is drawn: its group, or else itself."""
        if self.groups is None:
            return np.arange(len(self.prediction.score))
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def effective_units(self) -> float:
        """The number of equal groups that would be as informative as these (Kish, 1965)."""
        sizes = np.bincount(self.unit_of_sample)
        return float(sizes.sum() ** 2 / (sizes**2).sum())

    def draws(self, samples: Array | slice = slice(None)) -> Iterator[Array]:
        """Yield, for each resample, how often each of these samples is drawn."""
        units = self.unit_of_sample[samples]
        for counts in _unit_counts(self.name, int(self.unit_of_sample.max()) + 1):
            yield counts.take(units)


@lru_cache(4)  # the known samples, an unknown set, and the validation samples whole and halved
def _unit_counts(name: str, units: int) -> Array:
    """Return how often each resample (rows) draws each unit (columns), with replacement."""
    random = np.random.RandomState(zlib.crc32(name.encode()))  # This stream never changes.
    counts = np.empty((RESAMPLES, units), np.uint8)
    for row in counts:
        row[:] = np.bincount(random.randint(units, size=units), minlength=units)
    return counts


@dataclass(frozen=True)
class Resampled:
    """A figure on each resample.

    Attributes:
        figures: The value of the figure on each of the `RESAMPLES`.
        units: The effective number of independent samples in the smallest set that was drawn.
    """

    figures: Array
    units: float

    @classmethod
    def mean_of(cls, members: Sequence["Resampled"]) -> "Resampled":
        """Average within each resample, so that the members share their known samples."""
        figures = np.mean([member.figures for member in members], axis=0)
        return cls(figures, min(member.units for member in members))

    def error_of_difference(self, other: "Resampled") -> tuple[float, float]:
        """Return the standard error of this figure minus another, and its degrees of freedom.

        The factor undoes the bootstrap's low bias on few units, as n − 1 does for a variance.
        """
        units = min(self.units, other.units)
        error = float(np.std(self.figures - other.figures, ddof=1))
        return error * math.sqrt(units / (units - 1)), min(units, RESAMPLES) - 1


def resample(
    metric: str,
    point: OperatingPoint,
    y: Array,
    known: SampleSet,
    unknown: SampleSet,
    validation: SampleSet,
    n_classes: int,
) -> Resampled | None:
    """Compute a metric on each resample, or return None if a set has too few units to draw.

    If the decision is a threshold, each resample sets it again on resampled validation samples,
    because a lucky threshold can make one of two equal methods look better. `point` must be the
    one that applies to the method.
    """
    definition, drawn_sets = METRICS[metric], [known, unknown]
    if definition.needs_decision and point.decision != "native":
        drawn_sets.append(validation)
    units = min(drawn.effective_units for drawn in drawn_sets)
    if units < FEWEST_UNITS:
        return None
    counts: Iterator[tuple[Sweep | Tally, float]]
    if definition.basis is Basis.SWEEP:
        counts = _sweeps(y, known, unknown)
    else:
        accepted = _accepted(definition.basis, point, known, unknown, validation)
        counts = _tallies(y, known, unknown, accepted, n_classes)
    figures = [
        definition.value(counted, np.asarray(point.weight(known_per_unknown)))
        for counted, known_per_unknown in counts
    ]
    return Resampled(np.array(figures), units)


def _accepted(
    basis: Basis, point: OperatingPoint, known: SampleSet, unknown: SampleSet, validation: SampleSet
) -> Iterable[tuple[Array | bool, Array | bool]]:
    """Flag, for each resample, the known samples and the unknown samples that are accepted."""
    if basis is Basis.NO_REJECTION:
        return [(True, True)] * RESAMPLES
    of_known, of_unknown = known.prediction, unknown.prediction
    if point.decision == "native":
        return [(~np.asarray(of_known.reject), ~np.asarray(of_unknown.reject))] * RESAMPLES
    return (
        (of_known.score <= threshold, of_unknown.score <= threshold)
        for threshold in _thresholds(validation, point)
    )


def _thresholds(validation: SampleSet, point: OperatingPoint) -> Iterator[float]:
    """Yield the threshold that each resample of the validation samples sets."""
    order = np.argsort(validation.prediction.score)
    for counts in validation.draws(order):
        scores = validation.prediction.score[order].repeat(counts)
        yield scores[min(point.rank(len(scores)), len(scores)) - 1]


def _tallies(
    y: Array,
    known: SampleSet,
    unknown: SampleSet,
    accepted: Iterable[tuple[Array | bool, Array | bool]],
    n_classes: int,
) -> Iterator[tuple[Tally, float]]:
    """Yield each resample's tally, and its number of known samples for each unknown one."""
    labels, unknown_labels = known.prediction.label, unknown.prediction.label
    is_correct = labels == y
    for of_known, of_unknown, (accepts_known, accepts_unknown) in zip(
        known.draws(), unknown.draws(), accepted, strict=True
    ):
        accepted_known = of_known * accepts_known
        tally = Tally(
            true=np.bincount(y, of_known, n_classes),
            known=np.bincount(labels, accepted_known, n_classes),
            correct=np.bincount(labels, accepted_known * is_correct, n_classes),
            unknown=np.bincount(unknown_labels, of_unknown * accepts_unknown, n_classes),
            unknown_count=int(of_unknown.sum()),
        )
        yield tally, tally.known_count / int(tally.unknown_count)


def _sweeps(y: Array, known: SampleSet, unknown: SampleSet) -> Iterator[tuple[Sweep, float]]:
    """Yield each resample's sweep, and its number of known samples for each unknown one.

    The scores are sorted once. The sweep of all samples then says where to read the running totals
    of a resample.
    """
    is_correct = known.prediction.label == y
    whole = Sweep.of(known.prediction.score, is_correct, unknown.prediction.score)
    known_order = np.argsort(known.prediction.score)
    is_correct = is_correct[known_order]
    for of_known, of_unknown in zip(
        known.draws(known_order), unknown.draws(np.argsort(unknown.prediction.score)), strict=True
    ):
        accepted_known = _running_total(of_known).take(whole.known)
        accepted_correct = _running_total(of_known * is_correct).take(whole.known)
        accepted_unknown = _running_total(of_unknown).take(whole.unknown)
        # A precision has no value at the lowest and highest scores if their samples were not drawn.
        accepted = accepted_known + accepted_unknown
        steps = slice(accepted.searchsorted(1) - 1, accepted.searchsorted(accepted[-1]) + 1)
        sweep = Sweep(accepted_known[steps], accepted_correct[steps], accepted_unknown[steps])
        yield sweep, accepted_known[-1] / accepted_unknown[-1]


def _running_total(counts: Array) -> Array:
    """Return the sums of the first 0, 1, 2, … counts."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=totals[1:])
    return totals
