"""The verdict of `select` over data sets that needed a command each, for their backbones."""

from collections import defaultdict
from collections.abc import Sequence

from osr_bench.core import registry
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.report.options import Options
from osr_bench.report.tables import fold_ranking
from osr_bench.results.grouping import RunGroup
from osr_bench.results.labels import show_value
from osr_bench.results.pooling import Row
from tools.trials import RESULTS, sheets_of


def grid(
    folder: str, decision: str, shown: Sequence[str], method: str, first: int | None
) -> tuple[list[str], list[list[str]]]:
    """The `first` of a method's candidates that differ in the parameters `shown` alone."""
    defaults = registry.methods.load(method).cls.Params().model_dump()  # a spec omits later ones
    folder = f"selection/{folder}"
    names = sorted(path.name.replace("-folds", "~folds") for path in (RESULTS / folder).iterdir())
    found: dict[tuple[str, ...], list[tuple[RunGroup, Row]]] = defaultdict(list)
    for sheet in (sheet for name in names for sheet in sheets_of(folder, name)):
        for row in (row for row in sheet.rows if row.spec.method == method):
            if not row.request.params.keys() <= set(shown):
                continue
            values = (show_value((defaults | row.spec.params)[name]) for name in shown)
            found[tuple(values)].append((sheet, row))
    options = Options(("macro_f1",), OperatingPoint.of(decision, None, None))
    entrants = [fold_ranking.Entrant("\t".join(cells), rows) for cells, rows in found.items()]
    lines = []
    for entrant, one in fold_ranking.ranked(entrants, options)[:first]:
        each = (row.value(sheet.mean, "macro_f1", options.point) for sheet, row in entrant.rows)
        means = [f"{value.summary.mean:.3f}" for value in each if value.summary]
        gap = one.difference, one.difference_low, one.difference_high
        behind = "" if one.difference is None else "{:+.3f} ({:+.3f} to {:+.3f})".format(*gap)
        lines.append([*entrant.label.split("\t"), *means, f"{one.mean:.3f}", behind, one.verdict])
    sets = (sheet.spec.dataset.name.partition("~")[0] for sheet, _ in entrants[0].rows)
    return [*(f"`{name}`" for name in shown), *sets, "mean", "minus the best", "verdict"], lines
