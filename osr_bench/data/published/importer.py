"""`data import`: recognise every supported source under a path."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from osr_bench.data import archives
from osr_bench.data.published import decoding, linked_folders
from osr_bench.data.published.download import matches
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Folder, Source
from osr_bench.errors import UsageError


@dataclass
class Imported:
    found: dict[str, str] = field(default_factory=dict)  # the place of each imported source
    refused: dict[str, list[str]] = field(default_factory=dict)  # why others were not taken


def import_path(path: Path, sources: Sequence[Source | Folder], store: DataStore) -> Imported:
    if not path.exists():
        raise UsageError(f"There is no file or folder {path}.")
    path = Path(os.path.abspath(path))  # noqa: PTH100  # its ending counts, so no link is resolved
    result, refused = Imported(), {}
    in_place = [source for source in sources if isinstance(source, Folder)]

    def enter(folder: Path) -> bool:
        """Such a folder may hold a million files, and none that another source wants."""
        copies = [source for source in in_place if linked_folders.is_copy(source, folder)]
        for source in (source for source in copies if source.name not in result.found):
            linked_folders.link(store.root / source.name, folder)
            result.found[source.name] = str(folder)
        return not copies

    files = list(map(Path, archives.file_names(path, enter=enter))) if path.is_dir() else [path]
    for folder in (source for source in in_place if source.name not in result.found):
        _unpack(folder, files, store, result)
    for source in (source for source in sources if isinstance(source, Source)):
        reasons: list[tuple[str, str]] = []
        for place, members, authentic in _candidates(source, path, files):
            try:
                for content in decoding.collect(source, members).values():
                    parts = decoding.decode(source, content, authentic=authentic)
                    store.put(source, parts, place.name)
                    result.found[source.name] = str(place)
                    break
            except UsageError as error:
                reasons.append((str(place), str(error)))
            if source.name in result.found:
                break
        else:
            refused[source.name] = reasons
    for name, reasons in refused.items():  # a look-alike that another source took is no fault
        if faults := [f"{at}: {why}" for at, why in reasons if at not in result.found.values()]:
            result.refused[name] = faults
    return result


def _unpack(source: Folder, files: Sequence[Path], store: DataStore, result: Imported) -> None:
    """Only an archive that brings its folder's name: any data may be called mnist.zip."""
    names = {archives.stem(download.name).lower() for download in source.downloads}
    for file in () if source.into else filter(archives.is_archive, files):
        if archives.stem(file.name).lower() in names:
            try:
                linked_folders.unpack(source, [file], store.root / source.name)
            except UsageError as error:
                result.refused.setdefault(source.name, []).append(str(error))
            else:
                result.found[source.name] = str(file)
                return


def _candidates(
    source: Source, path: Path, files: Sequence[Path]
) -> Iterator[tuple[Path, Iterator[archives.Member], bool]]:
    """Archives first, then unpacked copies. Unrelated archives, which may be huge, stay shut."""
    names = {
        archives.stem(n).lower() for n in (*source.aliases, *(d.name for d in source.downloads))
    }
    for file in filter(archives.is_archive, files):
        if file == path or archives.stem(file.name).lower() in names:
            yield file, archives.members(file), any(matches(file, d) for d in source.downloads)
    wanted = re.compile(f"/(?:{source.members})$", re.IGNORECASE)
    copies: dict[str, list[Path]] = {}
    for file in files:
        if match := wanted.search(file.as_posix()):
            copies.setdefault(match.string[: match.start()], []).append(file)
    for folder, found in copies.items():
        yield Path(folder), ((file.as_posix(), file.read_bytes) for file in found), False
