"""Make groups of commands, whose help lists commands and options under headings."""

import atexit
import gc
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from osr_bench.cli import output
from osr_bench.errors import exits_refused

Rows = dict[str, list[tuple[str, str]]]  # names with their descriptions, by heading


class GroupedCommand(TyperCommand):
    """A command whose help lists each option under its `rich_help_panel`."""

    def headings(self) -> tuple[str, ...]:
        """Return the headings that come first in the help, in their order."""
        return ()

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows: Rows = {heading: [] for heading in ("Arguments", *self.headings())}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                default = "Arguments" if parameter.param_type_name == "argument" else "Options"
                rows.setdefault(_heading(parameter, default), []).append(row)
        _write(rows, formatter)


class _GroupedCommands(TyperGroup):
    """A group whose help lists each command under its `rich_help_panel`, with its full summary."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows: Rows = defaultdict(list)
        for name, command in self.commands.items():
            summary = inspect.cleandoc(command.help or "").partition("\n\n")[0]
            rows[_heading(command, "Commands")].append((name, " ".join(summary.split())))
        _write(rows, formatter)


def _heading(item: object, default: str) -> str:
    heading = getattr(item, "rich_help_panel", None)
    return heading if isinstance(heading, str) else default


def _write(rows: Rows, formatter: Any) -> None:
    for heading, descriptions in rows.items():
        if descriptions:
            with formatter.section(heading):
                formatter.write_dl(descriptions)


class _Commands(typer.Typer):
    """An app that guards its commands against the plugins that they may run.

    A plugin must neither print among a command's results nor end the process.
    """

    def command(self, *args: Any, **options: Any) -> Callable[[Any], Any]:
        options.setdefault("cls", GroupedCommand)
        register = super().command(*args, **options)
        return lambda function: register(output.reserved()(exits_refused()(function)))


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Spare a short command the search for garbage, both while it works and as the process ends.

    Each search walks through all the records that have been read, and frees none of them.
    """
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def group(help: str) -> typer.Typer:
    """Return an empty group of commands, with the settings that all our groups share."""
    return _Commands(
        cls=_GroupedCommands,
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # plain help starts twice as fast
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
