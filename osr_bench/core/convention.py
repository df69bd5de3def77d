"""The layout that a benchmark prescribes for its tables."""

from osr_bench.core.schema import Frozen


class Convention(Frozen):
    """The layout of a data set's tables. Records store it, so that a table needs no plugin.

    Attributes:
        metrics: The metrics that are shown unless the user asks for others.
        groups: The unknown sets whose mean gets a column, by the name of that column.
        percent: Whether figures are printed as percentages.
        notes: A sentence for the table of a metric, by the metric's name.
    """

    metrics: tuple[str, ...] = ("macro_f1",)
    groups: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    percent: bool = False
    notes: dict[str, str] = {}  # noqa: RUF012
