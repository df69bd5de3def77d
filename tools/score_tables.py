"""Make the docs' tables of scores from the JSON that `osr-bench table` prints."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console

import osr_bench
from osr_bench.api.reports import run_groups_in
from osr_bench.planning.paper import AOSR_BETA, PAPER_METHODS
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
        folder: A folder of `results`.
        methods: "paper" keeps only the rows that `reproduce` makes.
        metric: The metric in the cells.
        decision: The way in which the methods reject.
        add: Any of "quoted", "floor" and "accuracy", with commas between them.
    """
    cells = _cells(folder, metric, decision)
    shown = COLUMNS[columns]
    extras = add.split(",")
    by_method = _rows(cells, shown)
    if methods == "paper":
        aosr = f"aosr (beta={AOSR_BETA[columns]})"
        labels = [aosr if name == "aosr" else name for name in PAPER_METHODS]
        by_method = {label: row for label, row in by_method.items() if label in labels}
    best_means = {
        column: max(row[column]["mean"] for row in by_method.values() if column in row)
        for column in shown
    }

    header = ["Method", *(column.title for column in shown)]
    if "accuracy" in extras:
        header.append("accuracy")
    rows = []
    for method, by_column in by_method.items():
        row = [f"`{method}`"]
        row += [_mean_and_deviation(by_column.get(column), best_means[column]) for column in shown]
        if "accuracy" in extras:
            row.append(markdown.figure(_shared(by_column.values(), "accuracy")))
        rows.append([*row, str(_shared(by_column.values(), "n"))])
        quotes = [
            _quote(cells, by_column[column]) if column in by_column else "" for column in shown
        ]
        if "quoted" in extras and any(quotes):
            rows.append(["*published*", *quotes])
    if "floor" in extras:
        floors = (markdown.figure(cell["floor"]) for cell in by_method["softmax"].values())
        rows.append(["*never rejecting*", *floors])
    return markdown.table([*header, "seeds"], rows)


def rates() -> str:
    """Return three methods' macro-F1 on CIFAR-10, by their own rules and at four rates."""
    accepted = 0.8, 0.9, 0.95, 0.99
    calibrated = [_cifar10_means(accept=rate) for rate in accepted]
    rows = []
    for method, native in _cifar10_means().items():
        calibrated_means = (by_method[method]["mean"] for by_method in calibrated)
        figures = native["mean"], native["accepted"], *calibrated_means
        rows.append([f"`{method}`", *map(markdown.figure, figures), str(native["n"])])
    titles = (f"at {rate:.0%}" for rate in accepted)
    return markdown.table(["Method", "native", "which accepts", *titles, "seeds"], rows)


def betas() -> str:
    """Return AOSR's macro-F1 on held-out known classes, with a column for each β."""
    rows = []
    for dataset in AOSR_BETA:
        means = means_on_folds(dataset)
        best = max(means.values())
        rows.append([f"`{dataset}`", *(markdown.figure(mean, best) for mean in means.values())])
    return markdown.table(["β", *map(str, means)], rows)


def means_on_folds(dataset: str) -> dict[float, float]:
    """Return each β's mean over the committed folds, with as many unknown as known samples."""
    runs = osr_bench.load_results(RESULTS / "beta" / f"{dataset}-folds", unknown_share=0.5)
    native = runs[runs["decision"] == "native"]
    betas = [params["beta"] for params in native["params"]]
    means: dict[float, float] = native.groupby(np.array(betas))["macro_f1"].mean().to_dict()
    return means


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
        if cell["mean"] is not None
    }


def _rows(cells: Cells, columns: Sequence[Column]) -> dict[str, dict[Column, Cell]]:
    """Return each method's measured cells, sorted by the columns that all methods have."""
    rows = defaultdict[str, dict[Column, Cell]](dict)
    for column in columns:
        for (method, *place), cell in cells.items():
            if place == [column.dataset, column.unknown] and not (
                cell["quoted"] or cell["auxiliary"]
            ):
                rows[method][column] = cell
    shared = [column for column in columns if all(column in row for row in rows.values())]
    ranked = sorted(rows, key=lambda name: -sum(rows[name][column]["mean"] for column in shared))
    return {method: rows[method] for method in ranked}


def _shared(cells: Iterable[Cell], field: str) -> Any:
    """Return a field's value, on which all the cells of a row must agree."""
    (value,) = {cell[field] for cell in cells}
    return value


def _mean_and_deviation(cell: Cell | None, best_mean: float) -> str:
    if cell is None:
        return "not run"
    mean = markdown.figure(cell["mean"], best_mean)
    if cell["sd"] is None:
        return mean
    return f"{mean} ± {cell['sd']:.3f}"


def _quote(cells: Cells, ours: Cell) -> str:
    """Return the published figure for one of our cells with our difference, or an empty text."""
    method = ours["method"].partition(" ")[0]
    for (label, *column), quoted in cells.items():
        if column == [ours["dataset"], ours["unknown"]] and label.lower() == f"{method} (quoted)":
            return f"*{quoted['mean']:.3f} ({ours['mean'] - quoted['mean']:+.3f})*"
    return ""


def _cifar10_means(accept: float | None = None) -> dict[str, Cell]:
    cells = _table_cells("reference/cifar10", method="aosr,mls,openmax", mean=True, accept=accept)
    return {cell["method"]: cell for cell in cells if cell["unknown"] == "mean"}
