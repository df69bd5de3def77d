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

if TYPE_CHECKING:
    from osr_bench.core.options.flags import Flag
    from osr_bench.planning.matrix import Matrix

_GIVEN = "osr_bench.options"  # the key of the given options in the context's `meta`


ResultFormat = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="rich, markdown, latex, csv or json.", rich_help_panel="Results"
    ),
]


class TrainingCommand(GroupedCommand):
    """A command that takes every declared option. It gets their values from `matrix_of`."""

    def left_out(self) -> tuple[str, ...]:
        return ()

    def get_params(self, ctx: Any) -> list[Any]:
        from osr_bench.core.options.declarations import GROUPS

        self.headings = GROUPS
        return [*self._declared, *super().get_params(ctx)]

    def invoke(self, ctx: Any) -> Any:
        values = {parameter.name: ctx.params.pop(parameter.name) for parameter in self._declared}
        # A flag that is absent leaves the setting of the matrix file alone.
        ctx.meta[_GIVEN] = {
            name: value for name, value in values.items() if value not in (None, ())
        }
        return super().invoke(ctx)

    @cached_property
    def _declared(self) -> list[Any]:
        from osr_bench.core.options.declarations import WHAT, Execution, Experiment
        from osr_bench.core.options.flags import Flag, flags_of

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
    def left_out(self) -> tuple[str, ...]:
        from osr_bench.core.options.declarations import NOT_FOR_SELECT

        return NOT_FOR_SELECT


def matrix_of(context: typer.Context) -> Matrix:
    """Return the validated options of the command that is running."""
    from osr_bench.planning import matrix

    given = dict(context.meta[_GIVEN])
    if "set" in given:
        given["set"] = matrix.assignments(given["set"])
    config = given.pop("config", None)
    return matrix.build(Path(config) if config else None, **given)


def _parameter(name: str, flag: Flag, default: object) -> inspect.Parameter:
    """Values stay text, since the declarations validate them for files and Python alike."""
    names = flag.names
    kind: Any = (list[str] if flag.repeatable else str) | None
    if not flag.metavar:
        kind = bool | None
        if default is not False:
            names = (f"{names[0]}/--no-{names[0][2:]}",)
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
    """Let typer convert them, as it does the arguments of a function."""

    def command() -> None: ...

    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(command)
    return list(typer.main.get_command(app).params)
