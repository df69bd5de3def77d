"""Define the `data` commands."""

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
    _show_sources(thorough=False)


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
    if damaged := _show_sources(thorough=True):
        raise OsrBenchError("\n".join(damaged))


def _show_sources(*, thorough: bool) -> list[str]:
    """Print the state of every source, and return the faults of the damaged sources."""
    from osr_bench.core import progress
    from osr_bench.data.published import catalogue
    from osr_bench.data.published.store import DataStore

    store = DataStore()
    rows, faults = [], []
    for source in catalogue.all_sources():
        status = catalogue.state_of(source, store, thorough=thorough)
        size = progress.size(status.size) if status.size else ""
        origin = status.detail if status.state == "ready" else ""
        rows.append((source.name, status.state, size, origin, source.credit, source.licence))
        if status.state == "damaged":
            faults.append(status.detail)
    output.show_rows(("source", "state", "size", "origin", "credit", "licence"), rows)
    output.show(f"\nThe data folder is {store.root} (OSR_BENCH_DATA).")
    return faults
