"""Records gathered by run. Folders that were merged can hold several records of one run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from osr_bench.results.record import Cell, Failure, Record

Stored = TypeVar("Stored", Record, Failure)


@dataclass(frozen=True)
class File(Generic[Stored]):
    path: Path
    content: Stored
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)  # of `measuring`


@dataclass(frozen=True)
class Measurement:
    """A run's result on one unknown set, with the record that holds it."""

    name: str
    cell: Cell
    file: File[Record]


class Run:
    """All that is stored under one key. Of two results on the same set, the newer counts."""

    def __init__(self, files: Iterable[File[Record]]) -> None:
        self.files: list[File[Record]] = []  # newest first; none that adds nothing
        self.measurements: list[Measurement] = []
        self.missing: dict[str, str] = {}  # why the other unknown sets have no result
        for file in sorted(files, key=lambda file: _age(file.content), reverse=True):
            self._add(file)
        self.record = self.files[0].content  # for what its records have in common

    def has(self, name: str, digest: str) -> bool:
        return any((m.name, m.cell.digest) == (name, digest) for m in self.measurements)

    @property
    def columns(self) -> list[str]:
        present = {*self.missing, *(m.name for m in self.measurements)}
        return [name for name in in_order([f.content for f in self.files]) if name in present]

    def _add(self, file: File[Record]) -> None:
        record, offered = file.content, self.files[0].content.offered if self.files else ()
        digests = {m.cell.digest for m in self.measurements}
        new = [
            Measurement(name, cell, file)
            for name, cell in record.cells.items()
            if not self.has(name, cell.digest)
            and not (offered and name not in offered and cell.digest in digests)  # renamed since
        ]
        self.measurements += new
        measured = {m.name for m in self.measurements}
        reasons = {
            name: why
            for name, why in (record.missing | self.missing).items()
            if name not in measured and (name in offered or name in self.missing or not offered)
        }
        if new or reasons.keys() - self.missing.keys() or not self.files:
            self.files.append(file)
        self.missing = reasons


@dataclass
class Results:
    """Each run once. A finished run hides its earlier failures."""

    runs: dict[str, Run] = field(default_factory=dict)  # by key
    failures: dict[str, File[Failure]] = field(default_factory=dict)
    refused: list[Path] = field(default_factory=list)  # damaged or edited, and so left out

    @classmethod
    def of(cls, found: Iterable[tuple[Path, Record | Failure]], refused: list[Path]) -> "Results":
        finished, failed = defaultdict[str, list[File[Record]]](list), {}
        for path, stored in sorted(found, key=lambda pair: pair[1].created):
            if isinstance(stored, Record):
                finished[stored.key].append(File(path, stored))
            else:
                failed[stored.key] = File(path, stored)
        runs = {key: Run(files) for key, files in finished.items()}
        return cls(runs, {key: file for key, file in failed.items() if key not in runs}, refused)

    @property
    def records(self) -> list[Record]:
        return [file.content for run in self.runs.values() for file in run.files]


def in_order(stored: Sequence[Record | Failure]) -> list[str]:
    """The records' unknown sets, in their data set's own order."""
    newest = sorted(stored, key=_age, reverse=True)
    widest = sorted(stored, key=lambda one: -len(one.columns))
    present = dict.fromkeys(name for one in widest for name in one.columns)
    offered = (name for one in newest for name in one.offered if name in present)
    return list(dict.fromkeys([*offered, *present]))


def former_names(records: Sequence[Record]) -> dict[tuple[str, str], str]:
    """The present name of each renamed unknown set, by its former name and its identity."""
    latest: dict[str, tuple[str, tuple[str, ...]]] = {}
    renamed = {}
    for record in sorted(records, key=_age, reverse=True):
        for name, cell in record.cells.items():
            now, offered = latest.setdefault(cell.identity, (name, record.offered))
            if name != now and now in offered and name not in offered:
                renamed[name, cell.identity] = now
    return renamed


def _age(stored: Record | Failure) -> tuple[str, int]:
    return stored.created, len(stored.columns)
