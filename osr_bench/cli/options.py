"""Options and output that several commands share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from rich.console import Console

Results = Annotated[Path, Option(metavar="DIR", help="The folder of records.")]
Datasets = Annotated[list[str] | None, Option(metavar="NAME", help="Only these data sets.")]
Unknown = Annotated[list[str] | None, Option(metavar="LIST", help="Only these unknown sets.")]
Metric = Annotated[
    str,
    Option(
        metavar="NAME",
        help="macro_f1, known_recall, unknown_recall, floor, accuracy, auroc, aupr_in, aupr_out, "
        "fpr95_known_positive, fpr95_unknown_positive or oscr.",
    ),
]
Decision = Annotated[
    str,
    Option(metavar="RULE", help="native: each method's own. calibrated: accept 95% of the known."),
]
Format = Annotated[str, Option(metavar="NAME", help="rich, markdown, latex, csv or json.")]
Run = Annotated[
    str,
    Argument(metavar="RUN", help="DATASET/METHOD/SEED, a record's path or the start of its key."),
]
Offline = Annotated[bool, Option("--offline", help="Use no network.")]


def group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # plain help starts twice as fast
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def terminal() -> Console:
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def print_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    from osr_bench.report.escaping import one_line

    print(
        tabulate([[one_line(str(c)) for c in row] for row in rows], header, disable_numparse=True)
    )
