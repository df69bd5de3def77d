"""A run class by class: which unknown classes are taken for which known ones."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import rejected
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.method import Prediction
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import measuring
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

SHOWN = 3  # of the known classes that a class is taken for
UNNAMED = "all"


@dataclass(frozen=True)
class Fate:
    """What became of one set's samples."""

    name: str | None  # of the unknown set; None for the known test samples
    classes: tuple[str, ...]  # just UNNAMED if the set does not name them
    known: tuple[str, ...]
    counts: Array  # by true class and the known class given; the last column is rejection

    def entries(self) -> Iterator[dict[str, object]]:
        """One for each pair of classes that occurs. Rejected samples are taken for None."""
        totals, given = self.counts.sum(axis=1), (*self.known, None)
        for row, column in np.argwhere(self.counts).tolist():
            count = int(self.counts[row, column])
            pair = {"class": self.classes[row], "taken_for": given[column]}
            yield {"unknown": self.name, **pair, "count": count, "share": count / int(totals[row])}

    def as_table(self, title: str, most: int | None = None) -> Table:
        """The worst classes come first."""
        present = np.flatnonzero(totals := self.counts.sum(axis=1))
        accepted, lines = 1 - self.counts[:, -1] / np.maximum(totals, 1), []
        order = np.argsort(accepted[present] * (1 if self.name is None else -1), kind="stable")
        for row in present[order][:most]:
            shares = self.counts[row, :-1] / totals[row]
            top = [at for at in np.argsort(-shares, kind="stable")[:SHOWN] if shares[at]]
            given = [f"{self.known[at]} ({shares[at]:.3f})" for at in top] + [""] * SHOWN
            cells = self.classes[row], f"{totals[row]}", f"{accepted[row]:.3f}", *given[:SHOWN]
            lines.append([Text(cell) for cell in cells])
        whose = "the known classes" if self.name is None else f"the unknown set {self.name}"
        header = ["class", "samples", "accepted", "taken for", *["or for"] * (SHOWN - 1)]
        table = Table(f"{title}: {whose}", header, [Section("", lines)])
        if self.classes == (UNNAMED,):
            table.advice.append("This record does not know the classes of these samples.")
        return table


def fates(record: Record, saved: Predictions, asked: OperatingPoint) -> list[Fate]:
    """Those of its unknown sets, and last that of the known test samples."""
    point, known = asked.for_method(own_rule=record.own_rule), record.spec.dataset.classes
    threshold = saved.threshold(point)
    if reason := measuring.no_threshold(record, point, len(saved.validation.score)):
        raise UsageError(f"{record.label} cannot decide. {measuring.as_sentence(reason)}")

    def fate(name: str | None, classes: tuple[str, ...], y: Array, one: Prediction) -> Fate:
        given = np.where(rejected(one, point.decision, threshold or 0.0), len(known), one.label)
        size = len(known) + 1
        counts = np.bincount(y * size + given, minlength=len(classes) * size)
        return Fate(name, classes, known, counts.reshape(-1, size))

    found = []
    for name, one in saved.unknown.items():
        names, y = saved.classes.get(name, (np.array([UNNAMED]), np.zeros(len(one.label), int)))
        found.append(fate(name, tuple(names.tolist()), y, one))
    return [*found, fate(None, known, saved.y, saved.known)]
