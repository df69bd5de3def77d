"""Tables for the docs, with chosen columns and rows, made from the committed records."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import osr_bench
from osr_bench.planning.paper import PAPER_METHODS
from tools.trials import PAPER_SETS

COLUMNS = {
    "mnist": [("mnist", name) for name in ("omniglot", "mnist-noise", "noise")],
    "cifar10": [("cifar10", name) for name in PAPER_SETS],
    "frame": [("cifar10", "imagenet-crop"), ("cifar10", "imagenet-crop-frameless")],
    "heads": [("moons", "background"), ("cifar10", "lsun-resize")],
    "splits": [
        *((name, "other-classes") for name in ("mnist-split", "cifar10-split")),
        *((name, "cifar100-classes") for name in ("cifar+10", "cifar+50")),
    ],
}
Cells = dict[tuple[str, str, str], dict[str, Any]]


@cache
def _cells(folder: Path, metric: str, decision: str) -> Cells:
    text = osr_bench.table(folder, metric=metric, decision=decision, published=True, format="json")
    return {
        (c["method"], c["dataset"], c["unknown"]): c
        for c in json.loads(text)
        # A published figure has no difference if this folder lacks its method.
        if c["mean"] is not None and not (c["quoted"] and c["difference"] is None)
    }


def grid(
    folders: Sequence[Path],
    columns: str,
    methods: str = "",
    metric: str = "macro_f1",
    decision: str = "native",
    add: str = "",
) -> tuple[list[str], list[list[str]]]:
    """The header and rows, best mean first. `add` may list quoted, floor, accuracy, difference.

    `methods` is "paper" or a list of names. A method's figures in a later folder replace those in
    an earlier one.
    """
    cells: Cells = {}
    for folder in folders:
        cells |= _cells(folder, metric, decision)
    chosen = [column for name in columns.split(",") for column in COLUMNS[name]]
    measured = {key[0] for key, cell in cells.items() if not (cell["quoted"] or cell["auxiliary"])}
    listed = methods.split(",") if methods else measured
    names = PAPER_METHODS if methods == "paper" else listed
    found = {name: [cells.get((name, *column)) for column in chosen] for name in sorted(names)}
    ours = {name: [c for c in row if c] for name, row in found.items() if all(row)}
    best = [
        max(f"{cell['mean']:.3f}" for cell in column) for column in zip(*ours.values(), strict=True)
    ]
    rows = []
    for name in sorted(ours, key=lambda name: -sum(cell["mean"] for cell in ours[name])):
        row = ours[name]
        line = [f"`{name}`", *map(_shown, row, best)]
        if "difference" in add:
            line.append(f"{row[0]['mean'] - row[1]['mean']:+.3f}")
        if "accuracy" in add:
            (accuracy,) = {cell["accuracy"] for cell in row}
            line.append(f"{accuracy:.3f}")
        (seeds,) = {cell["n"] for cell in row}  # columns with other seeds need their own table
        rows.append([*line, str(seeds)])
        if "quoted" in add and any(quoted := [_quote(cells, name, column) for column in chosen]):
            rows.append(["*published*", *quoted])
    if "floor" in add:
        rows.append(["*never rejecting*", *(f"{cell['floor']:.3f}" for cell in ours["softmax"])])
    header = ["Method", *(dataset if columns == "splits" else name for dataset, name in chosen)]
    header += [name for name in ("difference", "accuracy") if name in add] + ["seeds"]
    return header, [row + [""] * (len(header) - len(row)) for row in rows]


def _shown(cell: dict[str, Any], best: str) -> str:
    mean = f"{cell['mean']:.3f}"
    return (f"**{mean}**" if mean == best else mean) + (
        "" if cell["sd"] is None else f" ± {cell['sd']:.3f}"
    )


def _quote(cells: Cells, name: str, column: tuple[str, str]) -> str:
    for (method, *where), cell in cells.items():
        if method.lower() == f"{name} (quoted)" and tuple(where) == column:
            return f"*{cell['mean']:.3f} ({cell['difference']:+.3f})*"
    return ""
