"""List the sources of all installed data sets, and their state on this machine."""

from dataclasses import dataclass

from osr_bench.core import registry
from osr_bench.data.published import linked_folders
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Folder, Source
from osr_bench.errors import choose
from osr_bench.storage.entry import Damaged


@dataclass(frozen=True)
class SourceState:
    source: Source | Folder
    state: str  # "ready", "missing" or "damaged"
    size: int = 0
    detail: str = ""  # where the data came from, or what is wrong with it


def by_dataset() -> dict[str, tuple[Source | Folder, ...]]:
    """Return the sources of each usable data set, by the data set's name."""
    return {
        plugin.name: plugin.cls.sources
        for plugin in registry.datasets.survey().values()
        if isinstance(plugin, registry.Plugin)
    }


def all_sources() -> list[Source | Folder]:
    """Return the sources of all data sets. A source that several data sets share is listed once."""
    by_name = {source.name: source for sources in by_dataset().values() for source in sources}
    return list(by_name.values())


def named(name: str) -> tuple[Source | Folder, ...]:
    """Return all the sources of the data set `name`, or else the one source of that name."""
    choices = {source.name: (source,) for source in all_sources()} | by_dataset()
    return choices[choose("data set or source", name, choices)]


def state_of(source: Source | Folder, store: DataStore, *, thorough: bool = False) -> SourceState:
    try:
        if isinstance(source, Folder):
            folder = linked_folders.find(store.root / source.name)
            if folder is None:
                return SourceState(source, "missing")
            return SourceState(source, "ready", detail=str(folder))
        entry = store.entry(source, thorough=thorough)
    except Damaged as error:
        return SourceState(source, "damaged", detail=str(error))
    if entry is None:
        return SourceState(source, "missing")
    size = sum(file.size for file in entry.manifest.files())
    return SourceState(source, "ready", size, entry.notes["origin"])
