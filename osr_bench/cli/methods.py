"""Define the `methods` commands."""

import inspect
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from osr_bench.cli import output
from osr_bench.cli.commands import group
from osr_bench.errors import OsrBenchError, UsageError

app = group("List, explain, start and check methods.")
Reference = Annotated[str, Argument(metavar="NAME", help="A method's name, or FILE.py:Class.")]


def _kind(cls: type) -> str:
    from osr_bench.method import NetworkMethod

    if not issubclass(cls, NetworkMethod):
        return "post-hoc"
    return "tunes the backbone" if cls.starts_from_backbone else "own network"


def _description(cls: type) -> str:
    return inspect.cleandoc(cls.__doc__ or "No description.")


@app.command("list")
def list_() -> None:
    """Show every installed method, and why any is unavailable."""
    from osr_bench.core import progress, registry

    rows = []
    for name, plugin in registry.methods.survey().items():
        if isinstance(plugin, UsageError):
            rows.append((name, "unavailable", str(plugin)))
        else:
            summary = _description(plugin.cls).partition("\n")[0]
            rows.append((name, _kind(plugin.cls), summary))
    output.show_rows(("method", "kind", "about"), rows)
    for family in registry.methods.families():
        progress.say(f"More come as {family}:NAME, which `methods show {family}` lists.")


@app.command()
def show(name: Reference) -> None:
    """Print a method's formula, parameters and departures from its paper."""
    from osr_bench.authoring.describe import parameters
    from osr_bench.core import registry

    plugin = registry.methods.load(name)
    traits = [f"version {plugin.cls.version}", _kind(plugin.cls)]
    if plugin.cls.images_only:
        traits.append("images only")
    output.show(f"{plugin.name} ({', '.join(traits)})\n")
    output.show(_description(plugin.cls), end="\n\n")
    if rows := parameters(plugin.cls.Params):
        output.show_rows(("parameter", "default", "meaning"), rows)


@app.command()
def new(
    name: Annotated[str, Argument(help="Lower-case letters, digits, - and _.")],
    network: Annotated[bool, Option("--network", help="With a network of its own.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder. [default: NAME]")] = None,
) -> None:
    """Write an installable package with a working method and its test."""
    import shlex

    from osr_bench.authoring.scaffold import new_method

    folder = new_method(name, out, network=network)
    output.show(f"Wrote {folder}. Next:")
    output.show(f"  pip install -e {shlex.quote(str(folder.absolute()))}")
    output.show(f"  osr-bench methods check {name}")
    output.show(f"  osr-bench run --method {name},softmax --dataset digits")


@app.command()
def check(name: Reference) -> None:
    """Test a method against the contract, in seconds and offline."""
    from osr_bench.authoring.conformance import check_method

    outcomes = check_method(name)
    for title, fault in outcomes.items():
        output.show(f"FAILED  {title}: {fault}" if fault else f"ok      {title}")
    if any(outcomes.values()):
        raise OsrBenchError(f"{name} breaks the contract.")
