"""The data folder: every source's arrays, downloaded and decoded on first use."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from osr_bench import progress, settings
from osr_bench.data import archives, decoding
from osr_bench.data.array_folder import ArrayFolder, Damaged
from osr_bench.dataset import Part, Samples, Source
from osr_bench.errors import Unavailable, UsageError
from osr_bench.files import locked


class DataStore:
    def __init__(self, root: Path | None = None, *, offline: bool = False) -> None:
        self.root = root or settings.data_dir()
        self.offline = offline or settings.offline()
        self._opened: dict[str, Mapping[str, Part]] = {}

    def arrays(self, source: Source) -> ArrayFolder:
        remedy = f"Run `osr-bench data fetch {source.name}` or `osr-bench data import PATH`."
        return ArrayFolder(self.root / source.name, remedy)

    def put(self, source: Source, parts: Mapping[str, Samples], origin: str) -> None:
        self.arrays(source).write(parts, source.preprocessing, origin=origin)

    def get(self, source: Source, *, thorough: bool = False) -> Mapping[str, Part]:
        if thorough or source.name not in self._opened:
            parts = self._open(source, thorough)
            if isinstance(parts, str):
                with locked(self.root / source.name):
                    parts = self._open(source, thorough)
                    if isinstance(parts, str):
                        self._build(source, parts)
                        return self.get(source)
            self._opened[source.name] = parts
        return self._opened[source.name]

    def _open(self, source: Source, thorough: bool) -> Mapping[str, Part] | str:
        """The parts, or else what is wrong."""
        arrays = self.arrays(source)
        try:
            manifest = arrays.manifest(thorough=thorough)
        except Damaged:
            return "damaged"
        return arrays.parts(manifest) if manifest else "not imported"

    def _build(self, source: Source, state: str) -> None:
        from osr_bench.data import download

        folder = self.root / "downloads" / source.name
        try:
            for file in source.downloads:
                if download.matches(folder / file.name, file):
                    continue
                if self.offline:
                    raise Unavailable("Downloads are off (offline mode).", f"{state}, and offline")
                own = [
                    f"{base.rstrip('/')}/{source.name}/{file.name}" for base in settings.mirrors()
                ]
                download.fetch(file, [*own, *file.urls], folder / file.name)
        except Unavailable as error:
            raise Unavailable(
                f"The data {source.name!r} is {state}. {error}\n{_by_hand(source, folder)}",
                error.reason,
            ) from None
        if state == "damaged":
            progress.warn(f"The stored {source.name} was damaged. Decoding it again.")
        copies = decoding.collect(source, _contents(source, folder))
        try:
            parts = decoding.decode(source, next(iter(copies.values()), {}), authentic=True)
        except UsageError as error:
            raise Unavailable(f"Cannot use the {source.name} in {folder}: {error}") from error
        self.put(source, parts, "download")


def _contents(source: Source, folder: Path) -> Iterator[archives.Member]:
    for file in source.downloads:
        path = folder / file.name
        if archives.is_archive(path):
            yield from archives.members(path)
        else:
            yield file.name, path.read_bytes


def _by_hand(source: Source, folder: Path) -> str:
    lines = [f"Get it by hand, then run `osr-bench data import PATH` or copy it into {folder}:"]
    lines += [f"  {next(iter(f.urls), f.name)} ({f.checksum})" for f in source.downloads]
    return "\n".join(lines)
