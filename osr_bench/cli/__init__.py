"""Build the command line. Commands import what they need as they run, so `--help` is instant."""

import io
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Annotated

import typer

import osr_bench
from osr_bench.cli import (
    bundles,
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
from osr_bench.cli.commands import GroupedCommand, group
from osr_bench.cli.training_options import SelectCommand, TrainingCommand
from osr_bench.errors import OsrBenchError

app = group("Benchmark open-set recognition. Try: osr-bench run --method aosr --dataset digits")
_TRAIN = "Train and evaluate"
_READ = "Read results"
_SHARE = "Share with a paper"
_USE = "Use a fitted model"
_SET_UP = "Data, methods and the cache"


def _add(heading: str, *commands: Callable[..., None], cls: type = GroupedCommand) -> None:
    for command in commands:
        app.command(cls=cls, rich_help_panel=heading)(command)


_add(_TRAIN, run.run, run.reproduce, cls=TrainingCommand)
_add(_TRAIN, method_search.select, cls=SelectCommand)
_add(_TRAIN, scores.evaluate, status.status, studies.theory)
_add(_READ, reports.table, reports.compare, reports.leaderboard, reports.verify)
_add(_READ, figures.plot, figures.openness, figures.per_class)
_add(_SHARE, bundles.bundle)
_add(_SHARE, bundles.repeat, cls=bundles.RepeatCommand)
_add(_USE, models.predict, models.export, models.calibrate, models.monitor)
_add(_SET_UP, studies.audit)
app.add_typer(data.app, name="data", rich_help_panel=_SET_UP)
app.add_typer(methods.app, name="methods", rich_help_panel=_SET_UP)
app.add_typer(cache.app, name="cache", rich_help_panel=_SET_UP)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"osr-bench {osr_bench.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


class _Stopped(KeyboardInterrupt):
    """A signal raises this exception, so that SIGTERM cleans up just as Ctrl-C does."""


def main() -> None:
    """Run a command, and turn its errors and signals into a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    received_signal = 0

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal received_signal
        if not received_signal:  # a second signal must not cut the clean-up short
            received_signal = number
            raise _Stopped

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        app(prog_name="osr-bench")
    except (OsrBenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    finally:
        if received_signal:
            print("Stopped. The same command goes on from here.", file=sys.stderr, flush=True)
            os._exit(128 + received_signal)
