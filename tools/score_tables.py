"""Make the docs' tables of scores from the JSON that `osr-bench table` prints."""

import json
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from rich.console import Console

import osr_bench
from osr_bench.api.reports import run_groups_in
from osr_bench.planning.paper import PAPER_METHODS
from osr_bench.report.options import Options
from osr_bench.report.tables import formats
from tools import markdown
from tools.committed_results import PAPER_CIFAR10_SETS, PAPER_MNIST_SETS, RESULTS

Cell = dict[str, Any]


class Column(NamedTuple):
    """A column shows one unknown set of one data set."""

    title: str
    dataset: str
    unknown: str


Cells = dict[tuple[str, str, str], Cell]  # by method, data set and unknown set
COLUMNS = {
    "mnist": [Column(name, "mnist", name) for name in PAPER_MNIST_SETS],
    "cifar10": [Column(name, "cifar10", name) for name in PAPER_CIFAR10_SETS],
    "splits": [
        *(Column(name, name, "other-classes") for name in ("mnist-split", "cifar10-split")),
        *(Column(name, name, "cifar100-classes") for name in ("cifar+10", "cifar+50")),
    ],
}


def scores(
    columns: str,
    folder: str = "reference",
    methods: str = "",
    metric: str = "macro_f1",
    decision: str = "native",
    add: str = "",
) -> str:
    """Return each method's mean and deviation in the chosen columns, with the best method first.

    Args:
        columns: A key of `COLUMNS`.
        folder: Folders of `results`, with commas between them. A method's figures in a later
            folder replace its figures in an earlier folder.
        methods: "paper" keeps only the methods of the AOSR paper.
        metric: The metric in the cells.
        decision: The way in which the methods reject.
        add: Any of "quoted", "floor" and "accuracy", with commas between them.
    """
    cells: Cells = {}
    for name in folder.split(","):
        cells |= _cells(name, metric, decision)
    shown = COLUMNS[columns]
    extras = add.split(",")
    by_method = _complete_rows(cells, shown)
    if methods == "paper":
        by_method = {name: row for name, row in by_method.items() if name in PAPER_METHODS}
    by_column = zip(*by_method.values(), strict=True)
    best_means = [max(cell["mean"] for cell in column) for column in by_column]

    header = ["Method", *(column.title for column in shown)]
    if "accuracy" in extras:
        header.append("accuracy")
    rows = []
    for method, method_cells in by_method.items():
        row = [f"`{method}`", *map(_mean_and_deviation, method_cells, best_means)]
        if "accuracy" in extras:
            row.append(markdown.figure(_shared(method_cells, "accuracy")))
        rows.append([*row, str(_shared(method_cells, "n"))])
        quotes = [_quote(cells, method, column) for column in shown]
        if "quoted" in extras and any(quotes):
            rows.append(["*published*", *quotes])
    if "floor" in extras:
        floors = (markdown.figure(cell["floor"]) for cell in by_method["softmax"])
        rows.append(["*never rejecting*", *floors])
    return markdown.table([*header, "seeds"], rows)


def rates() -> str:
    """Return the main job's macro-F1 under each method's own rule and at four acceptance rates."""
    accepted = 0.8, 0.9, 0.95, 0.99
    calibrated = [_main_job_means(accept=rate) for rate in accepted]
    rows = []
    for method, native in _main_job_means().items():
        calibrated_means = (by_method[method]["mean"] for by_method in calibrated)
        figures = native["mean"], native["accepted"], *calibrated_means
        rows.append([f"`{method}`", *map(markdown.figure, figures), str(native["n"])])
    titles = (f"at {rate:.0%}" for rate in accepted)
    return markdown.table(["Method", "native", "which accepts", *titles, "seeds"], rows)


def tutorial() -> str:
    """Return the tutorial's first table as `run` prints it in a terminal of 80 columns."""
    run_groups = run_groups_in(RESULTS / "tutorial", (), ())
    terminal = Console(width=80, force_terminal=False)
    text = formats.render(run_groups, Options(table_command="osr-bench table"), "rich", terminal)
    return textwrap.indent(text, "    ")


def _table_cells(folder: str, **options: Any) -> list[Cell]:
    cells: list[Cell] = json.loads(osr_bench.table(RESULTS / folder, format="json", **options))
    return cells


@cache
def _cells(folder: str, metric: str, decision: str) -> Cells:
    return {
        (cell["method"], cell["dataset"], cell["unknown"]): cell
        for cell in _table_cells(folder, metric=metric, decision=decision, published=True)
        # A published figure has no difference if this folder lacks its method.
        if cell["mean"] is not None and not (cell["quoted"] and cell["difference"] is None)
    }


def _complete_rows(cells: Cells, columns: Sequence[Column]) -> dict[str, list[Cell]]:
    """Return the cells of each method that we measured in every column, with the best first."""
    measured = (cell for cell in cells.values() if not (cell["quoted"] or cell["auxiliary"]))
    rows = {}
    for method in sorted({cell["method"] for cell in measured}):
        keys = [(method, column.dataset, column.unknown) for column in columns]
        if all(key in cells for key in keys):
            rows[method] = [cells[key] for key in keys]
    ranked = sorted(rows, key=lambda method: -sum(cell["mean"] for cell in rows[method]))
    return {method: rows[method] for method in ranked}


def _shared(cells: Sequence[Cell], field: str) -> Any:
    """Return a field's value, on which all the cells of a row must agree."""
    (value,) = {cell[field] for cell in cells}
    return value


def _mean_and_deviation(cell: Cell, best_mean: float) -> str:
    mean = markdown.figure(cell["mean"], best_mean)
    if cell["sd"] is None:
        return mean
    return f"{mean} ± {cell['sd']:.3f}"


def _quote(cells: Cells, method: str, column: Column) -> str:
    """Return a method's published figure with our difference from it, or an empty text."""
    for (label, dataset, unknown), cell in cells.items():
        is_in_column = (dataset, unknown) == (column.dataset, column.unknown)
        if is_in_column and label.lower() == f"{method} (quoted)":
            return f"*{cell['mean']:.3f} ({cell['difference']:+.3f})*"
    return ""


def _main_job_means(accept: float | None = None) -> dict[str, Cell]:
    cells = _table_cells("main/cifar10", mean=True, accept=accept)
    return {cell["method"]: cell for cell in cells if cell["unknown"] == "mean"}
