"""How a benchmark's tables are laid out."""

from osr_bench.core.schema import Frozen


class Convention(Frozen):
    """A data set may have one. Its records keep it, so tables need no plugin.

    Attributes:
        metrics: Those that are shown unless others are asked for.
        groups: Unknown sets whose mean gets a column, by its name.
        percent: Whether figures are printed as percentages.
        notes: A sentence for the table of a metric, by the metric's name.
    """

    metrics: tuple[str, ...] = ("macro_f1",)
    groups: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    percent: bool = False
    notes: dict[str, str] = {}  # noqa: RUF012
