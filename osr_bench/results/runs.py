"""Gather records by run, because merged folders can hold several records of one run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from osr_bench.results.record import Cell, Failure, Record, ShiftedCell

Stored = TypeVar("Stored", Record, Failure)


@dataclass(frozen=True)
class File(Generic[Stored]):
    """A record or a failure, with the path that it was read from."""

    path: Path
    content: Stored
    # The module `measuring` remembers here what it has computed from the record's predictions.
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class Measurement:
    """A run's result on one unknown set, with the record that holds it."""

    name: str
    cell: Cell
    file: File[Record]


@dataclass(frozen=True)
class ShiftedMeasurement:
    """A run's result on one shifted known set, with the record that holds it."""

    name: str
    cell: ShiftedCell
    file: File[Record]


class Run:
    """All records that share one key. Of two results on the same unknown set, the newer counts."""

    def __init__(self, files: Iterable[File[Record]]) -> None:
        self.files: list[File[Record]] = []  # newest first, without the files that add nothing
        self.measurements: list[Measurement] = []
        self.shifted: list[ShiftedMeasurement] = []
        self.missing: dict[str, str] = {}  # why the other unknown sets have no result
        for file in sorted(files, key=lambda file: _recency(file.content), reverse=True):
            self._add(file)
        self.record = self.files[0].content  # The newest record stands for what all have in common.

    def has(self, name: str, digest: str) -> bool:
        """Return whether the run has a result on the unknown set with this name and digest."""
        return any(
            measurement.name == name and measurement.cell.digest == digest
            for measurement in self.measurements
        )

    def has_shifted(self, name: str, digest: str) -> bool:
        """Return whether the run has a result on the shifted set with this name and digest."""
        return any((each.name, each.cell.digest) == (name, digest) for each in self.shifted)

    @property
    def columns(self) -> list[str]:
        """Return the unknown sets that have a result or a reason, in the data set's order."""
        present = {*self.missing, *(measurement.name for measurement in self.measurements)}
        return [
            name
            for name in columns_in_order([file.content for file in self.files])
            if name in present
        ]

    def _add(self, file: File[Record]) -> None:
        """Take from a file what the newer files, which were added before it, do not have."""
        new_measurements = self._new_measurements(file)
        self.measurements += new_measurements
        new_shifted = [
            ShiftedMeasurement(name, cell, file)
            for name, cell in file.content.shifted.items()
            if not self.has_shifted(name, cell.digest)
        ]
        self.shifted += new_shifted
        missing = self._reasons_with(file.content)
        adds_a_reason = any(name not in self.missing for name in missing)
        if new_measurements or new_shifted or adds_a_reason or not self.files:
            self.files.append(file)
        self.missing = missing

    def _new_measurements(self, file: File[Record]) -> list[Measurement]:
        digests = {measurement.cell.digest for measurement in self.measurements}
        new = []
        for name, cell in file.content.cells.items():
            was_renamed = self._is_withdrawn(name) and cell.digest in digests
            if not self.has(name, cell.digest) and not was_renamed:
                new.append(Measurement(name, cell, file))
        return new

    def _reasons_with(self, record: Record) -> dict[str, str]:
        """Return why unknown sets have no result, with the reasons of an older record added."""
        measured = {measurement.name for measurement in self.measurements}
        return {
            name: reason
            for name, reason in (record.missing | self.missing).items()
            if name not in measured and (name in self.missing or not self._is_withdrawn(name))
        }

    def _is_withdrawn(self, name: str) -> bool:
        """Return whether the newest record shows that the data set no longer offers a set."""
        offered = self.files[0].content.offered if self.files else ()
        return bool(offered) and name not in offered


@dataclass
class Results:
    """The runs and the failures that were read. A finished run hides its earlier failures."""

    runs: dict[str, Run] = field(default_factory=dict)  # by key
    failures: dict[str, File[Failure]] = field(default_factory=dict)  # by key
    refused: list[Path] = field(default_factory=list)  # the damaged or edited files, left out

    @classmethod
    def of(cls, files: Iterable[tuple[Path, Record | Failure]], refused: list[Path]) -> "Results":
        """Gather the files by their key. Of a run's failures, only the latest is kept."""
        finished = defaultdict[str, list[File[Record]]](list)
        failed = {}
        for path, stored in sorted(files, key=lambda pair: pair[1].created):
            if isinstance(stored, Record):
                finished[stored.key].append(File(path, stored))
            else:
                failed[stored.key] = File(path, stored)
        runs = {key: Run(run_files) for key, run_files in finished.items()}
        failures = {key: file for key, file in failed.items() if key not in runs}
        return cls(runs, failures, refused)

    @property
    def records(self) -> list[Record]:
        return [file.content for run in self.runs.values() for file in run.files]


def columns_in_order(records: Sequence[Record | Failure]) -> list[str]:
    """Return the names of the records' unknown sets, in their data set's own order."""
    newest_first = sorted(records, key=_recency, reverse=True)
    widest_first = sorted(records, key=lambda record: -len(record.columns))
    present = dict.fromkeys(name for record in widest_first for name in record.columns)
    offered = [name for record in newest_first for name in record.offered if name in present]
    return list(dict.fromkeys([*offered, *present]))


def former_names(records: Sequence[Record]) -> dict[tuple[str, str], str]:
    """Return the present name of each renamed unknown set, by its former name and its identity."""
    # For each identity, this holds the set's name in the newest record, and that record's offer.
    latest: dict[str, tuple[str, tuple[str, ...]]] = {}
    renamed = {}
    for record in sorted(records, key=_recency, reverse=True):
        for name, cell in record.cells.items():
            present_name, offered = latest.setdefault(cell.identity, (name, record.offered))
            if name != present_name and present_name in offered and name not in offered:
                renamed[name, cell.identity] = present_name
    return renamed


def _recency(stored: Record | Failure) -> tuple[str, int]:
    """Return a sort key that rises with the time. At equal times, the wider record is newer."""
    return stored.created, len(stored.columns)
