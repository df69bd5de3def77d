"""Manage the data folder, which holds each source's arrays or link, downloaded on first use."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from osr_bench.core import progress, settings
from osr_bench.core.files import locked
from osr_bench.data import archives
from osr_bench.data.published import decoding, linked_folders
from osr_bench.dataset import Array, Download, Folder, Part, Samples, Source
from osr_bench.errors import Unavailable, UsageError
from osr_bench.samples.crops import Fit
from osr_bench.storage.entry import Damaged, Entry
from osr_bench.storage.writer import EntryWriter

MANIFEST = "manifest.json"


class DataStore:
    """The data folder. This class implements the `Store` that data set plugins are given."""

    def __init__(
        self, root: Path | None = None, *, offline: bool = False, cache: Path | None = None
    ) -> None:
        self.root = root or settings.data_dir()
        self.cache = cache or settings.cache_dir()
        self.offline = offline or settings.offline()
        self._opened: dict[str, Mapping[str, Part]] = {}

    def entry(self, source: Source, *, thorough: bool = False) -> Entry | None:
        """Open a source's arrays, if they are stored. If `thorough`, check their content too."""
        remedy = f"Run `osr-bench data fetch {source.name}` or `osr-bench data import PATH`."
        entry = Entry.open(self.root / source.name / MANIFEST, remedy)
        if entry and thorough:
            entry.check(thorough=True)
        return entry

    def put(self, source: Source, parts: Mapping[str, Samples], origin: str) -> None:
        """Store a source's decoded parts. `origin` says where the files came from."""
        writer = EntryWriter(self.root / source.name / MANIFEST)
        for name, samples in parts.items():
            writer.add_samples(name, samples)
        writer.replace({"origin": origin}, source.preprocessing)

    def get(self, source: Source, *, thorough: bool = False) -> Mapping[str, Part]:
        """Return a source's parts. A missing or damaged source is downloaded and decoded first."""
        if source.name in self._opened and not thorough:
            return self._opened[source.name]
        parts_or_fault = self._open(source, thorough)
        if isinstance(parts_or_fault, str):
            with locked(self.root / source.name):
                parts_or_fault = self._open(source, thorough)  # another process may have built it
                if isinstance(parts_or_fault, str):
                    self._build(source, parts_or_fault)
                    return self.get(source)
        self._opened[source.name] = parts_or_fault
        return parts_or_fault

    def folder(self, source: Folder) -> Path:
        """Return a published folder. A missing folder is downloaded and unpacked first."""
        home = self.root / source.name
        folder_or_fault = _linked(home)
        if isinstance(folder_or_fault, str):
            with locked(home):
                folder_or_fault = _linked(home)  # another process may have unpacked it
                if isinstance(folder_or_fault, str):
                    self._unpack(source, folder_or_fault)
                    return self.folder(source)
        return folder_or_fault

    def images(
        self,
        root: Path,
        files: Sequence[str],
        labels: Array | None,
        fit: Fit,
        *,
        hashed: bool = True,
    ) -> Part:
        from osr_bench.data.published.listed_images import part_of

        return part_of(root, files, labels, fit, self.cache, hashed=hashed)

    def _open(self, source: Source, thorough: bool) -> Mapping[str, Part] | str:
        """Return a source's parts, or else a few words that say what is wrong."""
        try:
            entry = self.entry(source, thorough=thorough)
        except Damaged:
            return "damaged"
        return entry.parts() if entry else "not imported"

    def _build(self, source: Source, state: str) -> None:
        """Download, decode and store a source. `state` says why that is needed."""
        files = self._downloaded(source, state)
        if state == "damaged":
            progress.warn(f"The stored {source.name} was damaged. Decoding it again.")
        copies = decoding.collect(source, _contents(files))
        try:
            parts = decoding.decode(source, next(iter(copies.values()), {}), authentic=True)
        except UsageError as error:
            folder = self.root / "downloads" / source.name
            raise Unavailable(f"Cannot use the {source.name} in {folder}: {error}") from error
        self.put(source, parts, "download")

    def _unpack(self, source: Folder, state: str) -> None:
        """Download and unpack a published folder. `state` says why that is needed."""
        files = self._downloaded(source, state)
        try:
            linked_folders.unpack(source, files, self.root / source.name)
        except UsageError as error:
            raise Unavailable(
                f"{error}\nDelete that download, and fetch it again.", "bad download"
            ) from None

    def _downloaded(self, source: Source | Folder, state: str) -> list[Path]:
        """Return the paths of a source's downloads, and fetch those that are missing."""
        folder = self.root / "downloads" / source.name
        try:
            if not source.downloads and isinstance(source, Folder):
                raise Unavailable("It has no address to download it from.", state)
            return [self._fetched(source, file, folder, state) for file in source.downloads]
        except Unavailable as error:
            raise Unavailable(
                f"The data {source.name!r} is {state}. {error}\n{_by_hand(source, folder)}",
                error.reason,
            ) from None

    def _fetched(self, source: Source | Folder, file: Download, folder: Path, state: str) -> Path:
        """Return the path of one download, and fetch the file if it is missing.

        Two sources may come from one archive, so another source's file with the right checksum is
        used too.
        """
        from osr_bench.data.published import download

        other_folders = sorted(folder.parent.glob("*/")) if file.checksum else []
        for path in (place / file.name for place in (folder, *other_folders)):
            if download.matches(path, file):
                return path
        if self.offline:
            raise Unavailable("Downloads are off (offline mode).", f"{state}, and offline")
        mirrors = [f"{base.rstrip('/')}/{source.name}/{file.name}" for base in settings.mirrors()]
        max_bytes = linked_folders.MAX_BYTES if isinstance(source, Folder) else None
        download.fetch(file, [*mirrors, *file.urls], folder / file.name, max_bytes)
        return folder / file.name


def _linked(home: Path) -> Path | str:
    """Return the folder that a link leads to, or else a few words that say what is wrong."""
    try:
        return linked_folders.find(home) or "not imported"
    except Damaged:
        return "not where it was imported"


def _contents(files: Sequence[Path]) -> Iterator[archives.Member]:
    """Yield the members of the files that are archives, and the other files themselves."""
    for path in files:
        if archives.is_archive(path):
            yield from archives.members(path)
        else:
            yield path.name, path.read_bytes


def _by_hand(source: Source | Folder, folder: Path) -> str:
    """Return the instructions for getting a source without the harness's download."""
    if isinstance(source, Folder) and not source.downloads:
        return f"Run `osr-bench data import PATH` on its folder {' or '.join(source.endings)}."
    lines = [f"Get it by hand, then run `osr-bench data import PATH` or copy it into {folder}:"]
    for file in source.downloads:
        address = file.urls[0] if file.urls else file.name
        lines.append(f"  {address} ({file.checksum or file.name})")
    return "\n".join(lines)
