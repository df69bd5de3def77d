"""Pool runs over their seeds: a table's rows and columns, and the values where they meet."""

from dataclasses import dataclass, field
from typing import Any

from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.results import measuring
from osr_bench.results.record import Failure, Record
from osr_bench.results.runs import Measurement, Run
from osr_bench.results.spec import Request, Spec


@dataclass(frozen=True)
class Column:
    title: str
    name: str  # of the unknown set
    identity: str | None  # of its data; None if no run has had that
    former_names: tuple[str, ...] = ()
    members: tuple["Column", ...] = ()  # if it is the mean of a group

    def of(self, run: Run) -> Measurement | None:
        named = (m for m in run.measurements if m.name == self.name or m.name in self.former_names)
        return next((m for m in named if m.cell.identity == self.identity), None)


@dataclass(frozen=True)
class Value:
    """A summary over seeds, or the reason why there is none."""

    summary: Summary | None = None
    reason: str | None = None


@dataclass
class Row:
    """Runs that differ in their seed alone."""

    label: str
    spec: Spec
    runs: list[Run] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    short_label: str = ""  # without the settings that its run_group's title states
    code_tag: str = ""  # set if its code tells it from another row of the same settings
    place: int = 0  # in the user's order
    _figures: dict[Any, dict[int, float | str]] = field(default_factory=dict, repr=False)

    @property
    def repeats(self) -> bool:
        """Whether its seeds made one and the same model, on a network that none of them trains."""
        fixed = self.spec.recipe.is_fixed
        return fixed and len({record.fingerprint for record in self.records}) == 1 < len(self.runs)

    @property
    def count(self) -> int:
        return 1 if self.repeats else len(self.runs)

    @property
    def records(self) -> list[Record]:
        """One for each finished run: its newest."""
        return [run.record for run in self.runs]

    @property
    def stored(self) -> list[Record | Failure]:
        """The records of its finished runs, and then its failures."""
        return [*self.records, *self.failures]

    @property
    def request(self) -> Request:
        return self.stored[0].request

    def by_seed(self, column: Column, metric: str, point: OperatingPoint) -> dict[int, float]:
        """A seed that lacks one of a group's members has no mean of it."""
        parts = [self._measured(one, metric, point) for one in column.members or [column]]
        means = {}
        for seed in parts[0]:
            values = [v for part in parts if not isinstance(v := part.get(seed, ""), str)]
            if len(values) == len(parts):
                means[seed] = sum(values) / len(values)
        return means

    def value(self, column: Column, metric: str, point: OperatingPoint) -> Value:
        if values := self.by_seed(column, metric, point):
            return Value(Summary.of(list(values.values())[: self.count]))
        if not self.runs:
            return Value(reason=f"failed: {self.failures[0].error.splitlines()[0]}")
        if column.members:
            return Value(reason="incomplete")
        if lacks := self._measured(column, metric, point):
            return Value(reason=str(next(iter(lacks.values()))))
        reason = next(filter(None, (run.missing.get(column.name) for run in self.runs)), None)
        return Value(reason=f"no data: {reason}" if reason else "not run")

    def of_known(self, metric: str, point: OperatingPoint) -> Summary | None:
        """A metric of the known samples alone, which is the same beside every unknown set."""
        found = (measuring.value(m, metric, point) for r in self.runs for m in r.measurements[:1])
        values = [value for value in found if not isinstance(value, str)]
        return Summary.of(values) if values else None

    @property
    def defects(self) -> list[str]:
        """What the releases that made the row's records are known to have got wrong."""
        return list(dict.fromkeys(defect for record in self.records for defect in record.defects))

    def doubts(self, point: OperatingPoint) -> list[str]:
        """About its thresholds."""
        files = [run.files[0] for run in self.runs]
        found = (measuring.doubts(f.content, point, measuring.validation_count(f)) for f in files)
        return list(dict.fromkeys(doubt for doubts in found for doubt in doubts))

    def seconds(self, *stages: str) -> float:
        """The mean time of a run's stages."""
        total = sum(record.seconds.get(stage, 0) for record in self.records for stage in stages)
        return total / max(len(self.records), 1)

    def _measured(
        self, column: Column, metric: str, point: OperatingPoint
    ) -> dict[int, float | str]:
        if (figures := self._figures.get(key := (column, metric, point))) is None:
            figures = self._figures[key] = {
                run.record.spec.seed: measuring.value(found, metric, point)
                for run in self.runs
                if (found := column.of(run))
            }
        return figures
