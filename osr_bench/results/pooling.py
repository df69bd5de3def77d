"""Pool runs over their seeds, into a table's rows and columns and the values where they meet."""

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
    """A table's column, which shows one unknown set or the mean of several."""

    title: str
    name: str  # of the unknown set
    identity: str | None  # of the set's data; None if no run has a result on the set
    former_names: tuple[str, ...] = ()
    members: tuple["Column", ...] = ()  # the columns that this column averages, if any

    def measurement_of(self, run: Run) -> Measurement | None:
        """Return the run's result in this column."""
        for measurement in run.measurements:
            has_name = measurement.name == self.name or measurement.name in self.former_names
            if has_name and measurement.cell.identity == self.identity:
                return measurement
        return None


@dataclass(frozen=True)
class Value:
    """A summary over seeds, or the reason why there is none."""

    summary: Summary | None = None
    reason: str | None = None


@dataclass
class Row:
    """A table's row, which pools the runs that differ only in their seed."""

    label: str
    spec: Spec
    runs: list[Run] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    short_label: str = ""  # the label without the settings that the table's title states
    shown_label: str = ""  # the short label, with the default values of the row's grid
    names: tuple[str, ...] = ()  # every label that the row has had, by which a user can name it
    tag: str = ""  # the end of the label, if other rows have the same method and settings
    code_tag: str = ""  # set if only its code tells this row from another
    place: int = 0  # the row's position in the user's `--method`
    _figures: dict[Any, dict[int, float | str]] = field(default_factory=dict, repr=False)

    @property
    def repeats(self) -> bool:
        """Whether several seeds made the same model, on a network that none of them trains."""
        if not self.spec.recipe.is_fixed or len(self.runs) < 2:
            return False
        return len({record.fingerprint for record in self.records}) == 1

    @property
    def seeds_add_nothing(self) -> bool:
        """Whether all seeds have the same predictions, so that a test must count them once."""
        return self.repeats or len({record.predictions for record in self.records}) == 1

    @property
    def count(self) -> int:
        """The number of finished runs, where runs that repeat one model count once."""
        return 1 if self.repeats else len(self.runs)

    @property
    def records(self) -> list[Record]:
        """The newest record of each finished run."""
        return [run.record for run in self.runs]

    @property
    def stored(self) -> list[Record | Failure]:
        """The records of the finished runs, and then the failures."""
        return [*self.records, *self.failures]

    @property
    def request(self) -> Request:
        return self.stored[0].request

    @property
    def defects(self) -> list[str]:
        """What the releases that made the row's records are known to have got wrong."""
        return list(dict.fromkeys(defect for record in self.records for defect in record.defects))

    def run_of(self, seed: int) -> Run:
        return next(run for run in self.runs if run.record.spec.seed == seed)

    def by_seed(self, column: Column, metric: str, point: OperatingPoint) -> dict[int, float]:
        """Return each seed's figure. A mean column leaves out the seeds that lack a member."""
        if not column.members:
            measured = self._measured(column, metric, point).items()
            return {seed: result for seed, result in measured if not isinstance(result, str)}
        members = [self._measured(member, metric, point) for member in column.members]
        means = {}
        for seed in members[0]:
            results = [member.get(seed, "not run") for member in members]
            figures = [result for result in results if not isinstance(result, str)]
            if len(figures) == len(members):
                means[seed] = sum(figures) / len(figures)
        return means

    def value(self, column: Column, metric: str, point: OperatingPoint) -> Value:
        """Return the summary over the seeds, or the reason why the cell is empty."""
        if figures := self.by_seed(column, metric, point):
            return Value(Summary.of(list(figures.values())[: self.count]))
        if not self.runs:
            return Value(reason=f"failed: {self.failures[0].error.splitlines()[0]}")
        if column.members:
            return Value(reason="incomplete")
        if reasons := self._measured(column, metric, point):
            return Value(reason=str(next(iter(reasons.values()))))
        for run in self.runs:
            if reason := run.missing.get(column.name):
                return Value(reason=f"no data: {reason}")
        return Value(reason="not run")

    def known_sample_summary(self, metric: str, point: OperatingPoint) -> Summary | None:
        """Summarise a metric of the known samples, which is the same beside every unknown set."""
        measurements = (run.measurements[0] for run in self.runs if run.measurements)
        results = (measuring.value(measurement, metric, point) for measurement in measurements)
        figures = [result for result in results if not isinstance(result, str)]
        return Summary.of(figures) if figures else None

    def doubts(self, point: OperatingPoint) -> list[str]:
        """Return the reasons why the row's thresholds may accept too few known samples."""
        doubts: list[str] = []
        for run in self.runs:
            newest = run.files[0]
            doubts += measuring.doubts(newest.content, point, measuring.validation_count(newest))
        return list(dict.fromkeys(doubts))

    def seconds(self, *stages: str) -> float:
        """Return the mean time that a run spent in these stages."""
        total = sum(record.seconds.get(stage, 0) for record in self.records for stage in stages)
        return total / max(len(self.records), 1)

    def _measured(
        self, column: Column, metric: str, point: OperatingPoint
    ) -> dict[int, float | str]:
        """Return each seed's figure on one unknown set, or the reason why the seed has none."""
        key = column, metric, point
        if (figures := self._figures.get(key)) is None:
            figures = self._figures[key] = {
                run.record.spec.seed: measuring.value(measurement, metric, point)
                for run in self.runs
                if (measurement := column.measurement_of(run))
            }
        return figures
