"""`data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from osr_bench.cli import options, output
from osr_bench.cli.commands import group
from osr_bench.errors import OsrBenchError

app = group("Fetch, import and check the published data sets.")


@app.command("list")
def list_() -> None:
    """Show each data set, and the state, size, origin and licence of its sources."""
    from osr_bench.core import registry
    from osr_bench.errors import UsageError

    rows = []
    for name, plugin in registry.datasets.survey().items():
        if isinstance(plugin, UsageError):
            rows.append((name, "", f"unavailable: {plugin}"))
        else:
            extra = [f"[{unknown}]" for unknown in plugin.cls.extra_unknown_sets]
            sources = ", ".join(source.name for source in plugin.cls.sources) or "built in"
            rows.append((name, ", ".join([*plugin.cls.unknown_sets, *extra]), sources))
    output.show_rows(("data set", "unknown sets [on request]", "sources"), rows)
    output.show()
    _sources(thorough=False)


@app.command()
def fetch(
    names: Annotated[list[str], Argument(help="Data sets, or single sources.")],
    offline: options.Offline = False,
) -> None:
    """Download and decode what is missing."""
    from osr_bench.api.data import fetch_data

    fetch_data(*(name for text in names for name in text.split(",")), offline=offline)


@app.command("import")
def import_(path: Annotated[Path, Argument(help="An archive, or a folder to search.")]) -> None:
    """Take the publishers' archives, the same unpacked, or torchvision's or OpenOOD's folder."""
    from osr_bench.api.data import import_data

    output.show_rows(("imported", "from"), import_data(path).items())


@app.command()
def verify() -> None:
    """Check every stored file against its checksum."""
    if damaged := _sources(thorough=True):
        raise OsrBenchError("\n".join(damaged))


def _sources(*, thorough: bool) -> list[str]:
    """Print their states, and return what is damaged."""
    from osr_bench.core import progress
    from osr_bench.data.published import catalogue
    from osr_bench.data.published.store import DataStore

    store = DataStore()
    states = [catalogue.state_of(s, store, thorough=thorough) for s in catalogue.all_sources()]
    output.show_rows(
        ("source", "state", "size", "origin", "credit", "licence"),
        (
            (
                s.source.name,
                s.state,
                progress.size(s.size) if s.size else "",
                s.detail if s.state == "ready" else "",
                s.source.credit,
                s.source.licence,
            )
            for s in states
        ),
    )
    output.show(f"\nThe data folder is {store.root} (OSR_BENCH_DATA).")
    return [state.detail for state in states if state.state == "damaged"]
