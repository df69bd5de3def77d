"""Give `run`, `select` and `reproduce` their flags, from `core.options.declarations`.

The flags are made when such a command is used, so that `osr-bench --help` imports no pydantic.
"""

from __future__ import annotations

import inspect
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from osr_bench.cli.commands import GroupedCommand
from osr_bench.core.options.flags import GROUPS, OUTPUT, WHAT, Flag, flags_of

if TYPE_CHECKING:
    from osr_bench.planning.matrix import Matrix

_META_KEY = "osr_bench.options"  # under this key, the context's `meta` holds the flags' values
HOW_TO_CHOOSE = "How to choose"  # the heading of the options that only `select` has


ResultFormat = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="rich, markdown, latex, csv or json.", rich_help_panel=OUTPUT
    ),
]


class TrainingCommand(GroupedCommand):
    """A command that takes every declared option. It gets their values from `matrix_of`."""

    def left_out(self) -> tuple[str, ...]:
        """Return the declared options that this command does not take."""
        return ()

    def headings(self) -> tuple[str, ...]:

        return GROUPS

    def get_params(self, ctx: Any) -> list[Any]:
        return [*self._declared, *super().get_params(ctx)]

    def invoke(self, ctx: Any) -> Any:
        values = {parameter.name: ctx.params.pop(parameter.name) for parameter in self._declared}
        # A flag that is absent leaves the setting of the matrix file alone.
        ctx.meta[_META_KEY] = {
            name: value for name, value in values.items() if value not in (None, ())
        }
        return super().invoke(ctx)

    @cached_property
    def _declared(self) -> list[Any]:
        from osr_bench.core.options.declarations import Execution, Experiment

        fields = Experiment.model_fields | Execution.model_fields
        parameters = [
            _parameter(name, flag, fields[name].default)
            for name, flag in flags_of(Experiment, Execution).items()
            if name not in self.left_out()
        ]
        config = Flag(
            WHAT, "Read options from a TOML file. Flags override it.", "FILE", ("--config",)
        )
        return _as_click_parameters([*parameters, _parameter("config", config, None)])


class SelectCommand(TrainingCommand):
    """The `select` command, whose help lists its own options second."""

    def headings(self) -> tuple[str, ...]:
        first, *others = super().headings()
        return first, HOW_TO_CHOOSE, *others

    def left_out(self) -> tuple[str, ...]:
        from osr_bench.core.options.declarations import NOT_FOR_SELECT

        return NOT_FOR_SELECT


def matrix_of(context: typer.Context) -> Matrix:
    """Return the validated options of the command that is running."""
    from osr_bench.planning import matrix

    values = dict(context.meta[_META_KEY])
    if "set" in values:
        values["set"] = matrix.assignments(values["set"])
    config = values.pop("config", None)
    return matrix.build(Path(config) if config else None, **values)


def _parameter(name: str, flag: Flag, default: object) -> inspect.Parameter:
    """Return a flag as the parameter of a function, which is the form that typer reads.

    Values stay text, because the declarations validate them for flags, files and Python alike.
    """
    names = flag.names
    kind: Any
    if not flag.metavar:
        kind = bool | None
        if default is not False:
            names = (f"{names[0]}/--no-{names[0][2:]}",)
    elif flag.repeatable:
        kind = list[str] | None
    else:
        kind = str | None
    option = typer.Option(
        *names,
        metavar=flag.metavar or None,
        help=flag.help,
        rich_help_panel=flag.group,
        show_default=False,
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=Annotated[kind, option])


def _as_click_parameters(parameters: list[inspect.Parameter]) -> list[Any]:
    """Let typer convert the parameters, by giving them to a function that does nothing."""

    def command() -> None: ...

    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(command)
    return list(typer.main.get_command(app).params)
