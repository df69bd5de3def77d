"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import io
import os
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

import osr_bench
from osr_bench.cli import (
    cache,
    data,
    figures,
    method_search,
    methods,
    models,
    reports,
    run,
    scores,
    status,
    studies,
)
from osr_bench.cli.options import group
from osr_bench.errors import OsrBenchError

app = group("Benchmark open-set recognition. Try: osr-bench run --method aosr --dataset digits")
for _command in (
    *(run.run, run.reproduce, method_search.select, scores.evaluate, status.status),
    *(reports.table, reports.compare, reports.leaderboard, reports.verify),
    *(figures.plot, figures.openness, figures.per_class),
    *(models.predict, models.export, studies.audit, studies.theory),
):
    app.command()(_command)
app.add_typer(data.app, name="data")
app.add_typer(methods.app, name="methods")
app.add_typer(cache.app, name="cache")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"osr-bench {osr_bench.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


class _Stopped(KeyboardInterrupt):
    """Raised by a signal, so that SIGTERM cleans up just as Ctrl-C does."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    received = 0

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal received
        if not received:  # a second signal must not cut the clean-up short
            received = number
            raise _Stopped

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        app(prog_name="osr-bench")
    except (OsrBenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    finally:
        if received:
            print("Stopped. The same command goes on from here.", file=sys.stderr, flush=True)
            os._exit(128 + received)
