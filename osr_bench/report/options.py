"""What a user wants to see in a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import METRICS, WEIGHTED
from osr_bench.evaluation.operating import NATIVE, OperatingPoint, percent
from osr_bench.results import grid_winners
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

MAX_DIGITS = 9


@dataclass(frozen=True)
class Options:
    metrics: tuple[str, ...] = ()  # side by side; if none, a table for each that a data set likes
    point: OperatingPoint = NATIVE
    published: bool = False
    select: str | None = None
    details: bool = False  # add each row's floor and recalls
    side_by_side: bool = False  # one table for all run_groups
    mean: bool = False
    second: bool = False
    significance: bool = False
    percent: bool | None = None  # None: as is usual for the data set
    digits: int | None = None
    names: Mapping[str, str] = field(default_factory=dict)  # to show, by ours

    def checked(self) -> "Options":
        if self.digits is not None and not 0 <= self.digits <= MAX_DIGITS:
            raise UsageError(f"--digits takes 0 to {MAX_DIGITS}.")
        metrics = (choose("metric", name.replace("-", "_"), METRICS) for name in self.metrics)
        select = self.select and choose("selection rule", self.select, grid_winners.RULES)
        return replace(self, metrics=tuple(dict.fromkeys(metrics)), select=select)

    def metrics_of(self, run_group: RunGroup) -> list[str]:
        return [name for name in self.metrics or run_group.convention.metrics if name in METRICS]

    def columns_of(self, run_group: RunGroup) -> list[Column]:
        return (
            [*run_group.shown, run_group.mean]
            if self.mean and len(run_group.measured) > 1
            else run_group.shown
        )

    def for_run_groups(self, run_groups: Sequence[RunGroup]) -> "Options":
        """With the form of its figures settled."""
        usual = all(run_group.convention.percent for run_group in run_groups)
        in_percent = usual if self.percent is None else self.percent
        digits = 3 if not in_percent else 2 if usual else 1
        return replace(
            self, percent=in_percent, digits=digits if self.digits is None else self.digits
        )

    def figure(self, value: float, sign: str = "") -> str:
        digits = 3 if self.digits is None else self.digits
        return f"{100 * value if self.percent else value:{sign}.{digits}f}"

    def name_of(self, row: Row) -> str:
        """A method's name also stands before the settings of its rows."""
        if whole := self.names.get(row.label) or self.names.get(row.short_label):
            return whole
        method = row.spec.method
        return self.names.get(method, method) + row.short_label.removeprefix(method)

    def name_of_column(self, column: Column) -> str:
        return self.names.get(column.title, column.title)

    def name_of_metric(self, metric: str) -> str:
        return self.names.get(metric, METRICS[metric].title)

    def name_of_run_group(self, run_group: RunGroup) -> str:
        name = run_group.spec.dataset.name
        return self.names.get(name, name) + run_group.full_title.removeprefix(name)

    def subject(self, metrics: Iterable[str]) -> str:
        """The metrics, and what of the operating point bears on them."""
        names, share = list(dict.fromkeys(metrics)), self.point.unknown_share
        words = [" and ".join(map(self.name_of_metric, names))]
        words += [self.point.rule] * any(METRICS[name].needs_decision for name in names)
        if share is not None and set(names) & set(WEIGHTED):
            words.append(f"with unknowns as {percent(share)} of the samples")
        return ", ".join(words)
