"""Hold a user's choices about a table, and write figures and names as those choices ask."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import NATIVE, OperatingPoint, percent
from osr_bench.report.latex_names import LatexNames
from osr_bench.results import grid_winners
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row

MAX_DIGITS = 9


@dataclass(frozen=True)
class Options:
    """What a user wants to see in a table. `osr_bench.table` explains most of the fields."""

    metrics: tuple[str, ...] = ()  # if empty, each of a data set's usual metrics gets a table
    point: OperatingPoint = NATIVE
    published: bool = False
    select: str | None = None
    details: bool = False  # add each row's floor and recalls
    side_by_side: bool = False  # put all run groups in one table
    by_backbone: bool = False  # show post-hoc methods against backbones
    mean: bool = False
    second: bool = False
    significance: bool = False
    percent: bool | None = None  # None follows the data set's convention
    digits: int | None = None
    names: Mapping[str, str] = field(default_factory=dict)  # the names to show, by our names
    latex_names: LatexNames = field(default_factory=LatexNames)  # for the LaTeX format alone
    table_command: str | None = None  # the command that shows these results again, for advice

    def checked(self) -> "Options":
        """Return the options with their names spelt as ours, or refuse a wrong option."""
        if self.digits is not None and not 0 <= self.digits <= MAX_DIGITS:
            raise UsageError(f"--digits takes 0 to {MAX_DIGITS}.")
        if self.by_backbone and (
            self.published or self.select or self.details or self.side_by_side
        ):
            raise UsageError(
                "--by-backbone has no room for --published, --select, --details or --side-by-side."
            )
        select = self.select
        if select:
            select = choose("selection rule", select, grid_winners.RULES)
        metrics = (choose("metric", name.replace("-", "_"), METRICS) for name in self.metrics)
        return replace(self, metrics=tuple(dict.fromkeys(metrics)), select=select)

    def for_format(self, format: str) -> "Options":
        """Return the options with the names that apply in a format."""
        if format != "latex":
            return self
        return replace(self, names={**self.names, **self.latex_names.tokens})

    def metrics_of(self, run_group: RunGroup) -> list[str]:
        return [name for name in self.metrics or run_group.convention.metrics if name in METRICS]

    def columns_of(self, run_group: RunGroup) -> list[Column]:
        if self.mean and len(run_group.measured) > 1:
            return [*run_group.columns_with_means, run_group.mean]
        return run_group.columns_with_means

    def for_run_groups(self, run_groups: Sequence[RunGroup]) -> "Options":
        """Return the options with `percent` and `digits` filled in from the data's convention."""
        percent_is_usual = all(run_group.convention.percent for run_group in run_groups)
        in_percent = percent_is_usual if self.percent is None else self.percent
        if self.digits is not None:
            digits = self.digits
        elif not in_percent:
            digits = 3
        elif percent_is_usual:
            digits = 2
        else:
            digits = 1
        return replace(self, percent=in_percent, digits=digits)

    def figure(self, value: float, sign: str = "") -> str:
        """Format a fraction. With "+" as `sign`, a positive value shows its sign too."""
        digits = 3 if self.digits is None else self.digits
        if self.percent:
            value = 100 * value
        return f"{value:{sign}.{digits}f}"

    def name_of(self, row: Row) -> str:
        """Return a row's name. A renamed method keeps the settings that follow its name."""
        method = row.spec.method
        for label in row.names:
            if name := self.names.get(f"{method} ()" if label == method else label):
                return name
        return self.names.get(method, method) + row.shown_label.removeprefix(method)

    def name_of_column(self, column: Column) -> str:
        return self.names.get(column.title, column.title)

    def name_of_metric(self, metric: str) -> str:
        return self.names.get(metric, METRICS[metric].title)

    def name_of_run_group(self, run_group: RunGroup) -> str:
        name = run_group.spec.dataset.name
        return self.names.get(name, name) + run_group.full_title.removeprefix(name)

    def subject(self, metrics: Iterable[str]) -> str:
        """Name the metrics for a title, with the parts of the operating point that affect them."""
        names = list(dict.fromkeys(metrics))
        parts = [" and ".join(map(self.name_of_metric, names))]
        if any(METRICS[name].needs_decision for name in names):
            parts.append(self.point.rule)
        share = self.point.unknown_share
        if share is not None and any(METRICS[name].weighted for name in names):
            parts.append(f"with unknowns as {percent(share)} of the samples")
        return ", ".join(parts)
