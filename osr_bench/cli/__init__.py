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
from osr_bench.cli.commands import group
from osr_bench.cli.training_options import SelectCommand, TrainingCommand
from osr_bench.errors import OsrBenchError

app = group("Benchmark open-set recognition. Try: osr-bench run --method aosr --dataset digits")
_TRAIN, _READ = "Train and evaluate", "Read results"
_USE, _SET_UP = "Use a fitted model", "Data, methods and the cache"
app.command(cls=TrainingCommand, rich_help_panel=_TRAIN)(run.run)
app.command(cls=TrainingCommand, rich_help_panel=_TRAIN)(run.reproduce)
app.command(cls=SelectCommand, rich_help_panel=_TRAIN)(method_search.select)
for _heading, _commands in {
    _TRAIN: (scores.evaluate, status.status, studies.theory),
    _READ: (
        *(reports.table, reports.compare, reports.leaderboard, reports.verify),
        *(figures.plot, figures.openness, figures.per_class),
    ),
    _USE: (models.predict, models.export),
    _SET_UP: (studies.audit,),
}.items():
    for _command in _commands:
        app.command(rich_help_panel=_heading)(_command)
for _name, _group in (("data", data.app), ("methods", methods.app), ("cache", cache.app)):
    app.add_typer(_group, name=_name, rich_help_panel=_SET_UP)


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
