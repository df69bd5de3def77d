"""The sources of all installed data sets, and their state on this machine."""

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
    detail: str = ""  # where it came from, or what is wrong


def by_dataset() -> dict[str, tuple[Source | Folder, ...]]:
    entries = registry.datasets.survey().values()
    return {e.name: e.cls.sources for e in entries if isinstance(e, registry.Plugin)}


def all_sources() -> list[Source | Folder]:
    return list({s.name: s for sources in by_dataset().values() for s in sources}.values())


def named(name: str) -> tuple[Source | Folder, ...]:
    """All sources of a data set, or else the one source of that name."""
    choices = {source.name: (source,) for source in all_sources()} | by_dataset()
    return choices[choose("data set or source", name, choices)]


def state_of(source: Source | Folder, store: DataStore, *, thorough: bool = False) -> SourceState:
    try:
        if isinstance(source, Folder):
            found = linked_folders.find(store.root / source.name)
            return SourceState(source, "ready" if found else "missing", detail=str(found or ""))
        entry = store.entry(source, thorough=thorough)
    except Damaged as error:
        return SourceState(source, "damaged", detail=str(error))
    if entry is None:
        return SourceState(source, "missing")
    size = sum(file.size for file in entry.manifest.files())
    return SourceState(source, "ready", size, entry.notes["origin"])
