"""Measure macro-F1 against the number of unknown classes, from stored predictions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.evaluation.tallies import Tally
from osr_bench.results import class_outcomes, predictions
from osr_bench.results.class_outcomes import ClassOutcomes
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

DRAWS = 100  # the most choices of classes that are averaged, for each number of classes
STEPS = 8  # the equal steps in which the number of classes rises


@dataclass(frozen=True)
class OpennessSweep:
    """Each method's macro-F1 against more and more of the classes of one unknown set."""

    run_group: RunGroup
    column: Column
    counts: list[int]  # the numbers of unknown classes
    rows: list[tuple[Row, list[Summary]]]  # each row has a summary over seeds for each count

    def openness(self, count: int) -> float:
        """Return the openness with `count` unknown classes, as Scheirer et al. (2013) define it."""
        n_known = len(self.run_group.spec.dataset.classes)
        return 1 - math.sqrt(2 * n_known / (2 * n_known + count))


class _SeedOutcomes(NamedTuple):
    """One run's decisions on the known test samples and on one unknown set."""

    known: Tally
    unknown: ClassOutcomes


def sweeps(run_groups: Sequence[RunGroup], point: OperatingPoint) -> list[OpennessSweep]:
    """Return a sweep for each unknown set that names several classes."""
    all_sweeps = [sweep for run_group in run_groups for sweep in _of_run_group(run_group, point)]
    if not all_sweeps:
        raise UsageError(
            "An openness sweep needs per-sample predictions on an unknown set of several classes, "
            "such as `cifar100`, `other-classes` or classes that you hold out. If a run's "
            "predictions are missing or name no classes, repeat that run with `run --force`."
        )
    return all_sweeps


def _of_run_group(run_group: RunGroup, point: OperatingPoint) -> Iterator[OpennessSweep]:
    outcomes = [(row, _outcomes_by_column(row, run_group, point)) for row in run_group.rows]
    for column in run_group.measured:
        usable = [(row, by_column[column]) for row, by_column in outcomes if column in by_column]
        if not usable:
            continue
        if lacking := [row.short_label for row, by_column in outcomes if column not in by_column]:
            progress.warn(f"No predictions by class of {column.title} for {', '.join(lacking)}.")
        most = min(len(seed.unknown.classes) for _, seeds in usable for seed in seeds)
        counts = sorted({max(round(most * step / STEPS), 1) for step in range(STEPS + 1)})
        rows = [(row, _summaries(seeds, counts, point)) for row, seeds in usable]
        yield OpennessSweep(run_group, column, counts, rows)


def _outcomes_by_column(
    row: Row, run_group: RunGroup, point: OperatingPoint
) -> dict[Column, list[_SeedOutcomes]]:
    """Return each seed's outcomes, for the columns whose sets name several classes."""
    by_column = defaultdict(list)
    for run in row.runs[: row.count]:
        for file in run.files:
            if not predictions.exist_for(file.content, file.path):
                continue
            saved = predictions.load(file.content, file.path)
            if not saved.classes:
                continue
            *unknown_sets, known = class_outcomes.of_run(file.content, saved, point)
            tally = Tally.of_confusion(np.pad(known.counts, ((0, 1), (0, 0))))  # no unknowns yet
            usable = {unknown.name: unknown for unknown in unknown_sets if len(unknown.classes) > 1}
            for column in run_group.measured:
                measurement = column.measurement_of(run)
                if measurement and measurement.file is file and measurement.name in usable:
                    by_column[column].append(_SeedOutcomes(tally, usable[measurement.name]))
    return dict(by_column)


def _summaries(
    seeds: Sequence[_SeedOutcomes], counts: Sequence[int], point: OperatingPoint
) -> list[Summary]:
    return [Summary.of([_mean_f1(seed, count, point) for seed in seeds]) for count in counts]


def _mean_f1(seed: _SeedOutcomes, count: int, point: OperatingPoint) -> float:
    """Return the mean macro-F1 over the choices of `count` unknown classes."""
    by_choice = _class_choices(len(seed.unknown.classes), count) @ seed.unknown.counts
    tally = replace(seed.known, unknown=by_choice[:, :-1], unknown_count=by_choice.sum(axis=1))
    return float(tally.metrics(point)["macro_f1"].mean())


def _class_choices(n_classes: int, count: int) -> Array:
    """Return ways to choose `count` classes, each as a row of ones and zeros.

    If there are more than `DRAWS` ways, a fixed random sample of them is returned.
    """
    if math.comb(n_classes, count) <= DRAWS:
        chosen = np.array(list(combinations(range(n_classes), count)))
    else:
        chosen = np.random.RandomState(0).rand(DRAWS, n_classes).argsort(axis=1)[:, :count]
    rows = np.zeros((len(chosen), n_classes))
    np.put_along_axis(rows, chosen, 1, axis=1)
    return rows
