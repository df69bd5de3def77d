"""Groups of commands, and help pages that list commands and options under headings."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from osr_bench.cli import output
from osr_bench.errors import exits_refused

Rows = dict[str, list[tuple[str, str]]]  # names with their descriptions, by heading


class GroupedCommand(TyperCommand):
    """A command whose help lists each option under its `rich_help_panel`."""

    headings: Sequence[str] = ()  # those that come first, in their order

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows: Rows = defaultdict(list, {heading: [] for heading in ("Arguments", *self.headings)})
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                rows[_heading(parameter, usual)].append(row)
        _write(rows, formatter)


class _GroupedCommands(TyperGroup):
    """Its help lists each command under its `rich_help_panel`, with its whole first paragraph."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows: Rows = defaultdict(list)
        for name, command in self.commands.items():
            summary = inspect.cleandoc(command.help or "").partition("\n\n")[0]
            rows[_heading(command, "Commands")].append((name, " ".join(summary.split())))
        _write(rows, formatter)


def _heading(item: object, usual: str) -> str:
    heading = getattr(item, "rich_help_panel", None)
    return heading if isinstance(heading, str) else usual


def _write(rows: Rows, formatter: Any) -> None:
    for heading, listed in rows.items():
        if listed:
            with formatter.section(heading):
                formatter.write_dl(listed)


class _Commands(typer.Typer):
    """Any command may run a plugin, which must neither print among its results nor end it."""

    def command(self, *args: Any, **options: Any) -> Callable[[Any], Any]:
        options.setdefault("cls", GroupedCommand)
        register = super().command(*args, **options)
        return lambda function: register(output.reserved()(exits_refused()(function)))


def group(help: str) -> typer.Typer:
    return _Commands(
        cls=_GroupedCommands,
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # plain help starts twice as fast
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
