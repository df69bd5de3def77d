"""The sources of all installed data sets, and their state on this machine."""

from dataclasses import dataclass

from osr_bench import registry
from osr_bench.data.array_folder import Damaged
from osr_bench.data.store import DataStore
from osr_bench.dataset import Source
from osr_bench.errors import choose


@dataclass(frozen=True)
class SourceState:
    source: Source
    state: str  # "ready", "missing" or "damaged"
    size: int = 0
    detail: str = ""  # where it came from, or what is wrong


def by_dataset() -> dict[str, tuple[Source, ...]]:
    entries = registry.datasets.survey().values()
    return {e.name: e.cls.sources for e in entries if isinstance(e, registry.Plugin)}


def all_sources() -> list[Source]:
    return list({s.name: s for sources in by_dataset().values() for s in sources}.values())


def named(name: str) -> tuple[Source, ...]:
    """All sources of a data set, or else the one source of that name."""
    choices = {source.name: (source,) for source in all_sources()} | by_dataset()
    return choices[choose("data set or source", name, choices)]


def state_of(source: Source, store: DataStore, *, thorough: bool = False) -> SourceState:
    try:
        manifest = store.arrays(source).manifest(thorough=thorough)
    except Damaged as error:
        return SourceState(source, "damaged", detail=str(error))
    if manifest is None:
        return SourceState(source, "missing")
    size = sum(file.size for file in manifest.files())
    return SourceState(source, "ready", size, manifest.notes["origin"])
