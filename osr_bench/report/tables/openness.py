"""Macro-F1 against the number of unknown classes, from stored predictions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.evaluation.tallies import Tally
from osr_bench.report.figures.charts import Chart, Series
from osr_bench.report.options import Options
from osr_bench.report.tables import classes, notes
from osr_bench.report.tables.classes import Fate
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import predictions
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

DRAWS = 100  # of classes, for each number of them; if there are no more choices, all are taken
STEPS = 8


@dataclass(frozen=True)
class OpennessSweep:
    run_group: RunGroup
    column: Column
    counts: list[int]
    rows: list[tuple[Row, list[Summary]]]  # each has a summary over seeds for each count

    def openness(self, count: int) -> float:
        """As Scheirer et al. (2013) define it."""
        known = len(self.run_group.spec.dataset.classes)
        return 1 - math.sqrt(2 * known / (2 * known + count))

    def entries(self, options: Options) -> Iterator[dict[str, object]]:
        about = {"dataset": self.run_group.spec.dataset.name, "unknown": self.column.title}
        for row, summaries in self.rows:
            for count, summary in zip(self.counts, summaries, strict=True):
                step = {"classes": count, "openness": self.openness(count)}
                shown = {"table": self.run_group.title, "decision": options.point.decision}
                yield {**about, "method": row.label, **step, **vars(summary), **shown}

    def as_table(self, options: Options) -> Table:
        header = [f"{count} ({self.openness(count):.1%})" for count in self.counts]
        best = [max(f"{s[at].mean:.3f}" for _, s in self.rows) for at in range(len(header))]
        lines = []
        for row, summaries in self.rows:
            tops = (
                f"{s.mean:.3f}" == top and len(self.rows) > 1
                for s, top in zip(summaries, best, strict=True)
            )
            accepted = row.of_known("known_recall", options.point)
            last = f"{accepted.mean:.3f}" if accepted else "", str(summaries[0].n)
            cells = map(Text, map(str, summaries), tops)
            lines.append([Text(options.name_of(row)), *cells, *map(Text, last)])
        title = f"{options.name_of_run_group(self.run_group)}, against {options.name_of_column(self.column)}"
        return Table(
            f"{title}: {options.subject(['macro_f1'])}",
            ["method", *header, "accepted", "n"],
            [Section("", lines)],
            [
                "Each column has that many unknown classes, with the openness in brackets. It is "
                f"the mean over up to {DRAWS} choices of them, which all methods share.",
                *self.run_group.caveats,
                *notes.of_thresholds([row for row, _ in self.rows], options),
            ],
        )

    def as_chart(self, options: Options) -> Chart:
        name, x = self.run_group.spec.dataset.name, np.array(self.counts)
        return Chart(
            f"{options.names.get(name, name)} against {options.name_of_column(self.column)}\n"
            f"{options.subject(['macro_f1'])}",
            "unknown classes, and openness",
            "macro-F1",
            [
                Series(options.name_of(r), x, np.array([s.mean for s in own]))
                for r, own in self.rows
            ],
            ticks={count: f"{count}\n{self.openness(count):.0%}" for count in self.counts},
        )


def sweeps(run_groups: Sequence[RunGroup], point: OperatingPoint) -> list[OpennessSweep]:
    """One for each unknown set of several named classes."""
    found = [sweep for run_group in run_groups for sweep in _of_run_group(run_group, point)]
    if not found:
        raise UsageError(
            "An openness sweep needs per-sample predictions on an unknown set of several classes, "
            "such as `cifar100`, `other-classes` or classes that you hold out. For a run of "
            "release 0.1.0, add them with `run --force`."
        )
    return found


def _of_run_group(run_group: RunGroup, point: OperatingPoint) -> Iterator[OpennessSweep]:
    fates = [_fates(row, run_group, point) for row in run_group.rows]
    for column in run_group.measured:
        having = [
            (row, own[column])
            for row, own in zip(run_group.rows, fates, strict=True)
            if column in own
        ]
        if not having:
            continue
        if others := [
            r.short_label for r, own in zip(run_group.rows, fates, strict=True) if column not in own
        ]:
            progress.warn(f"No predictions by class of {column.title} for {', '.join(others)}.")
        most = min(len(unknown.classes) for _, seeds in having for _, unknown in seeds)
        counts = sorted({max(round(most * step / STEPS), 1) for step in range(STEPS + 1)})
        rows = [
            (row, [Summary.of([_f1(*seed, count, point) for seed in seeds]) for count in counts])
            for row, seeds in having
        ]
        yield OpennessSweep(run_group, column, counts, rows)


def _fates(
    row: Row, run_group: RunGroup, point: OperatingPoint
) -> dict[Column, list[tuple[Tally, Fate]]]:
    """For each seed, the tally of the known samples and the fate of the unknown ones."""
    found = defaultdict(list)
    for run in row.runs[: row.count]:
        for file in (f for f in run.files if predictions.lie_beside(f.content, f.path)):
            saved = predictions.load(file.content, file.path)
            if not saved.classes:
                continue
            *unknown, known = classes.fates(file.content, saved, point)
            tally = Tally.of_confusion(np.pad(known.counts, ((0, 1), (0, 0))))
            several = {fate.name: fate for fate in unknown if len(fate.classes) > 1}
            for column in run_group.measured:
                if (one := column.of(run)) and one.file is file and one.name in several:
                    found[column].append((tally, several[one.name]))
    return dict(found)


def _f1(known: Tally, unknown: Fate, count: int, point: OperatingPoint) -> float:
    counts = _choices(len(unknown.classes), count) @ unknown.counts
    tally = replace(known, unknown=counts[:, :-1], unknown_count=counts.sum(axis=1))
    return float(tally.metrics(point)["macro_f1"].mean())


def _choices(among: int, count: int) -> Array:
    """A row of ones and zeros for each."""
    if math.comb(among, count) <= DRAWS:
        chosen = np.array(list(combinations(range(among), count)))
    else:
        chosen = np.random.RandomState(0).rand(DRAWS, among).argsort(axis=1)[:, :count]
    rows = np.zeros((len(chosen), among))
    np.put_along_axis(rows, chosen, 1, axis=1)
    return rows
