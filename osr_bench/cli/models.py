"""Define the commands that use a model: `predict`, `export`, `calibrate` and `monitor`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from osr_bench.cli import options, output
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import UsageError, choose

if TYPE_CHECKING:
    from osr_bench.models.monitoring import Suspect

CHANGED = 3  # the exit status of `monitor` if the traffic has changed

_FILES_HELP = "Images, folders of them, or files of rows, texts or vectors."

Model = Annotated[
    str, Argument(metavar="MODEL", help="An export, or a run such as DATASET/METHOD/SEED.")
]
Files = Annotated[list[Path], Argument(help=_FILES_HELP)]
Out = Annotated[Path, Option(metavar="PATH", help="A new .onnx or .pt2 file, or a new folder.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, mps or cuda.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Run the code in an exported model.")]


def predict(
    run: Model,
    files: Annotated[list[Path] | None, Argument(help=_FILES_HELP)] = None,
    text: Annotated[
        list[str] | None, Option("--text", metavar="TEXT", help="A text to label. Repeatable.")
    ] = None,
    results: options.Results = DEFAULT_RESULTS,
    decision: options.Decision = None,
    accept: options.Accept = None,
    confidence: options.Confidence = None,
    device: Device = "auto",
    format: Annotated[str, Option(metavar="NAME", help="text, csv or json.")] = "text",
    trust_code: TrustCode = False,
) -> None:
    """Print each sample's class or "unknown", and its score."""
    from osr_bench.api.models import load_model
    from osr_bench.report import escaping
    from osr_bench.report.tables import formats

    format = choose("format", format, ("text", *formats.FLAT))
    model = load_model(run, results, device=device, trust_code=trust_code)
    if text and not model.tokenizer:
        raise UsageError(f"--text needs a model of texts, and this one takes {model.reader.kind}.")
    labelled = model.predict([*(files or ()), *(text or ())], decision, accept, confidence)
    rows = [
        {"sample": name, "label": label, "score": score, "nearest": nearest}
        for name, label, score, nearest in labelled.itertuples()
    ]
    if format in formats.FLAT:
        output.show(formats.flat(rows, format), end="")
        return
    for row in rows:
        sample, label = escaping.one_line(row["sample"]), escaping.one_line(row["label"])
        output.show(sample, label, f"{row['score']:.6g}", sep="\t")


def export(
    run: options.Run,
    out: Out,
    results: options.Results = DEFAULT_RESULTS,
    decision: options.Decision = None,
    accept: options.Accept = None,
    confidence: options.Confidence = None,
    trust_code: TrustCode = False,
) -> None:
    """Write a fitted model as a file that stands alone, or as a folder for osr-bench."""
    arguments = options.without_unset(locals())
    from osr_bench.api.models import export_model

    output.show(export_model(**arguments))


def calibrate(
    model: Model,
    samples: Files,
    out: Out,
    results: options.Results = DEFAULT_RESULTS,
    decision: Annotated[str, Option(metavar="RULE", help="conformal or calibrated.")] = "conformal",
    accept: Annotated[
        str | None,
        Option(metavar="RATE", help="The share of known samples to accept. [default: the model's]"),
    ] = None,
    confidence: options.Confidence = None,
    device: Device = "auto",
    trust_code: TrustCode = False,
) -> None:
    """Copy a model with a new threshold, from known samples that it was not trained on."""
    arguments = options.without_unset(locals())
    from osr_bench.api import models

    output.show(models.calibrate(**arguments))


def monitor(
    model: Model,
    samples: Files,
    results: options.Results = DEFAULT_RESULTS,
    false_alarms: Annotated[
        str, Option(metavar="P", help="The highest probability of an alarm on unchanged traffic.")
    ] = "0.01",
    top: Annotated[int, Option(metavar="N", help="List this many of the oddest samples.")] = 10,
    device: Device = "auto",
    format: Annotated[str, Option(metavar="NAME", help="text or json.")] = "text",
    trust_code: TrustCode = False,
) -> None:
    """Say whether a model rejects as many samples as it should. If not, exit with status 3."""
    arguments = options.without_unset(locals())
    from osr_bench.api import models

    format = choose("format", arguments.pop("format"), ("text", "json"))
    report = models.monitor(**arguments)
    if format == "json":
        output.show(json.dumps(asdict(report), indent=1, ensure_ascii=False))
    else:
        output.show(report.verdict)
        _show_suspects(report.suspects)
    if report.changed:
        raise Exit(CHANGED)


def _show_suspects(suspects: "list[Suspect]") -> None:
    rows = [
        (
            suspect.sample,
            f"{suspect.score:.6g}",
            suspect.nearest,
            "yes" if suspect.rejected else "no",
        )
        for suspect in suspects
    ]
    if rows:
        output.show("\nThese samples most deserve a look:")
        output.show_rows(("sample", "score", "nearest class", "rejected"), rows)
