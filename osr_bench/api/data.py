"""Get the published data sets on to this machine."""

from pathlib import Path

from osr_bench.core import progress
from osr_bench.data.published import catalogue, importer
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Folder
from osr_bench.errors import Unavailable, UsageError


def fetch_data(*names: str, offline: bool = False) -> list[str]:
    """Download and decode whatever is missing of the named data sets.

    Args:
        *names: Data sets, or single sources of them, as `osr-bench data list` shows.
        offline: Use only files that were downloaded before.

    Returns:
        The names of the sources.

    Raises:
        Unavailable: A source cannot be had. All the others have been fetched first.
    """
    store = DataStore(offline=offline)
    errors = []
    sources = {source.name: source for name in names for source in catalogue.named(name)}
    for source in sources.values():
        try:
            if isinstance(source, Folder):
                store.folder(source)
            else:
                store.get(source, thorough=True)
        except Unavailable as error:
            errors.append(str(error))
        else:
            progress.say(f"{source.name} is ready.")
    if errors:
        raise Unavailable("\n".join(errors))
    return list(sources)


def import_data(path: str | Path) -> dict[str, str]:
    """Take published data that is already on this machine.

    Args:
        path: An archive, or a folder to search for every supported source. The images of
            OpenOOD and of the Semantic Shift Benchmark stay where they are.

    Returns:
        Where each source was found, by its name.
    """
    sources = catalogue.all_sources()
    imported = importer.import_path(Path(path).expanduser(), sources, DataStore())
    refusals = []
    for name, reasons in imported.refused.items():
        refusals += [f"Not {name}: {reason}" for reason in reasons]
    if not imported.places:
        hint = (
            f"Found none of the sources that `osr-bench data list` shows in {path}. "
            "Your own data needs no import: give its path to `run --dataset`."
        )
        raise UsageError("\n".join(refusals) or hint)
    for refusal in refusals:
        progress.warn(refusal)
    return imported.places
