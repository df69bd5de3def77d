"""Declare the options that are common to the commands which read results."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from osr_bench.evaluation.definitions import METRICS

*_FIRST_METRICS, _LAST_METRIC = METRICS
METRIC_NAMES = f"{', '.join(_FIRST_METRICS)} or {_LAST_METRIC}"
ACCEPT_HELP = "The share of known samples to accept. [default: 0.95]"
CONFIDENCE_HELP = "Set a threshold that accepts at least that share with this probability."

Results = Annotated[Path, Option(metavar="DIR", help="The folder of records.")]
Datasets = Annotated[list[str] | None, Option(metavar="NAME", help="Only these data sets.")]
Unknown = Annotated[list[str] | None, Option(metavar="LIST", help="Only these unknown sets.")]
Methods = Annotated[
    list[str] | None, Option(metavar="LIST", help="Only these methods or rows, in this order.")
]
Names = Annotated[
    list[str] | None,
    Option(metavar="OLD=NEW", help="Show a method, unknown set, data set or metric as NEW."),
]
Metrics = Annotated[
    list[str] | None,
    Option(
        metavar="LIST",
        help=f"{METRIC_NAMES}. [default: macro_f1; `table` shows a benchmark's usual ones]",
    ),
]
Decision = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="native: each method's own. calibrated: a threshold from the validation samples. "
        "conformal: one that keeps its rate on average. "
        "[default: native, or calibrated with --accept]",
    ),
]
Accept = Annotated[str | None, Option(metavar="RATE", help=ACCEPT_HELP)]
Confidence = Annotated[str | None, Option(metavar="P", help=CONFIDENCE_HELP)]
UnknownShare = Annotated[
    str | None, Option(metavar="P", help="Weight the unknowns as this share of all samples.")
]
FigureFormat = Annotated[str, Option(metavar="NAME", help="pdf, png or svg.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Format = Annotated[str, Option(metavar="NAME", help="rich, markdown, latex, csv or json.")]
Run = Annotated[
    str,
    Argument(metavar="RUN", help="DATASET/METHOD/SEED, a record's path or the start of its key."),
]
Offline = Annotated[bool, Option("--offline", help="Use no network.")]


def without_unset(arguments: dict[str, Any]) -> dict[str, Any]:
    """Drop a command's arguments that are None, so that the Python call's defaults apply."""
    return {name: value for name, value in arguments.items() if value is not None}
