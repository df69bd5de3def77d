"""Define the `predict` and `export` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from osr_bench.cli import options, output
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import choose


def predict(
    run: options.Run,
    files: Annotated[list[Path], Argument(help="Images, folders of them, or files of vectors.")],
    results: options.Results = DEFAULT_RESULTS,
    decision: options.Decision = None,
    accept: options.Accept = None,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, mps or cuda.")] = "auto",
    format: Annotated[str, Option(metavar="NAME", help="text, csv or json.")] = "text",
    trust_code: Annotated[
        bool, Option("--trust-code", help="Run the Python files in an exported model.")
    ] = False,
) -> None:
    """Print each sample's class or "unknown", and its score. RUN may be an exported folder."""
    from osr_bench.api.models import load_model
    from osr_bench.report import escaping
    from osr_bench.report.tables import formats

    format = choose("format", format, ("text", *formats.FLAT))
    model = load_model(run, results, device=device, trust_code=trust_code)
    labelled = model.predict(files, decision, accept)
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
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    results: options.Results = DEFAULT_RESULTS,
    decision: options.Decision = None,
    accept: options.Accept = None,
) -> None:
    """Copy a fitted model to a folder that outlives the cache."""
    from osr_bench.api.models import export_model

    output.show(export_model(run, out, results, decision=decision, accept=accept))
