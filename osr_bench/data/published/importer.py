"""Carry out `data import`, which recognises every supported source under a path."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from osr_bench.core.files import locked
from osr_bench.data import archives
from osr_bench.data.published import decoding, linked_folders
from osr_bench.data.published.download import matches
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Folder, Source
from osr_bench.errors import UsageError


@dataclass
class Imported:
    """The outcome of an import.

    Attributes:
        places: The place that each imported source was taken from, by the source's name.
        refused: The reasons why copies of a source were not taken, by the source's name.
    """

    places: dict[str, str] = field(default_factory=dict)
    refused: dict[str, list[str]] = field(default_factory=dict)


def import_path(path: Path, sources: Sequence[Source | Folder], store: DataStore) -> Imported:
    """Put each of `sources` that lies under `path` into the data folder."""
    if not path.exists():
        raise UsageError(f"There is no file or folder {path}.")
    # A folder is recognised by the end of its path, so no link is resolved.
    path = Path(os.path.abspath(path))  # noqa: PTH100
    result = Imported()
    folders = [source for source in sources if isinstance(source, Folder)]
    files = _link_folders(path, folders, store, result) if path.is_dir() else [path]
    for folder in folders:
        if folder.name not in result.places:
            _unpack(folder, files, store, result)
    refusals = {}
    for source in sources:
        if isinstance(source, Source):
            refusals[source.name] = _decode_first_copy(source, path, files, store, result)
    taken = result.places.values()
    for name, reasons in refusals.items():
        # A look-alike that another source has taken is no fault.
        if faults := [f"{place}: {reason}" for place, reason in reasons if place not in taken]:
            result.refused[name] = faults
    return result


def _link_folders(
    path: Path, sources: Sequence[Folder], store: DataStore, result: Imported
) -> list[Path]:
    """Link the published folders that lie under `path`, and return all the other files."""

    def enter(folder: Path) -> bool:
        # A published folder may hold a million files, and none that another source wants.
        matching = [source for source in sources if linked_folders.is_copy(source, folder)]
        for source in matching:
            if source.name not in result.places:
                linked_folders.link(store.root / source.name, folder)
                result.places[source.name] = str(folder)
        return not matching

    return list(map(Path, archives.file_names(path, enter=enter)))


def _decode_first_copy(
    source: Source, path: Path, files: Sequence[Path], store: DataStore, result: Imported
) -> list[tuple[str, str]]:
    """Store the first usable copy of a source.

    Returns:
        If no copy is usable, the place of each copy and the reason why it was refused.
    """
    reasons = []
    for place, members, authentic in _candidates(source, path, files):
        try:
            copies = list(decoding.collect(source, members).values())
            if copies:
                parts = decoding.decode(source, copies[0], authentic=authentic)
                store.put(source, parts, place.name)
                result.places[source.name] = str(place)
                return []
        except UsageError as error:
            reasons.append((str(place), str(error)))
    return reasons


def _unpack(source: Folder, files: Sequence[Path], store: DataStore, result: Imported) -> None:
    """Unpack the archive of a published folder, if the archive is among `files`.

    Only an archive that holds the folder's name counts, because any data may be called mnist.zip.
    """
    if source.into:
        return
    names = {archives.stem(download.name).lower() for download in source.downloads}
    for file in filter(archives.is_archive, files):
        if archives.stem(file.name).lower() in names:
            try:
                with locked(store.root / source.name):
                    linked_folders.unpack(source, [file], store.root / source.name)
            except UsageError as error:
                result.refused.setdefault(source.name, []).append(str(error))
            else:
                result.places[source.name] = str(file)
                return


def _candidates(
    source: Source, path: Path, files: Sequence[Path]
) -> Iterator[tuple[Path, Iterator[archives.Member], bool]]:
    """Yield each place that may hold a source, its members, and whether its checksum is right.

    Archives come first, and then unpacked copies. Unrelated archives, which may be huge, are not
    opened.
    """
    archive_names = [*source.aliases, *(download.name for download in source.downloads)]
    stems = {archives.stem(name).lower() for name in archive_names}
    for file in filter(archives.is_archive, files):
        if file == path or archives.stem(file.name).lower() in stems:
            authentic = any(matches(file, download) for download in source.downloads)
            yield file, archives.members(file), authentic
    wanted = re.compile(f"/(?:{source.members})$", re.IGNORECASE)
    copies: dict[str, list[Path]] = {}
    for file in files:
        if match := wanted.search(file.as_posix()):
            copies.setdefault(match.string[: match.start()], []).append(file)
    for folder, copy in copies.items():
        yield Path(folder), ((file.as_posix(), file.read_bytes) for file in copy), False
