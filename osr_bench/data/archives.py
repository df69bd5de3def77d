"""Read folders and archives alike, in place and within limits."""

import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from osr_bench.core.files import writing
from osr_bench.errors import UsageError

MAX_UNPACKED_BYTES = 4 * 10**9
MAX_MEMBERS = 2_000_000
MAX_DEPTH = 32
SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

# A path with forward slashes, and a function that reads it until the next member is taken.
Member = tuple[str, Callable[[], bytes]]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def stem(name: str) -> str:
    """An archive's name without its endings or a browser's "(1)"."""
    return re.sub(r"( ?\(\d+\)|\.(zip|tar|tgz|gz|bz2|xz))+$", "", name, flags=re.IGNORECASE)


def is_litter(name: str) -> bool:
    """Whether an operating system or a tool, not the user, made this file or folder."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def walk(root: Path) -> Iterator[Path]:
    return map(Path, file_names(root))


def file_names(
    root: Path,
    *,
    folders: bool = False,
    enter: Callable[[Path], bool] = lambda folder: True,
    above: tuple[Path, ...] = (),
) -> Iterator[str]:
    """The files under a folder, sorted. Links are followed, except round a loop."""
    if (real := root.resolve()) in above or not enter(root):
        return
    if len(above) > MAX_DEPTH:
        raise UsageError(f"{root} lies more than {MAX_DEPTH} folders deep.")
    names, inner = [], set()
    with os.scandir(root) as listing:
        for entry in listing:
            if entry.is_dir():
                inner.add(entry.name)
            elif not entry.is_file() and Path(entry).exists():  # a broken link must be noticed
                continue
            names.append(entry.name)
    prefix = os.path.join(root, "")  # noqa: PTH118  # strings, as there may be millions
    for name in sorted(name for name in names if not is_litter(name)):
        if folders or name not in inner:
            yield prefix + name
        if name in inner:
            yield from file_names(root / name, folders=folders, enter=enter, above=(*above, real))


def unpack(archive: Path, folder: Path, most: int | None = None) -> None:
    for name, content in members(archive, most):
        with writing(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content())


def members(archive: Path, most: int | None = None) -> Iterator[Member]:
    """The regular files of an archive. Links are never followed. `most` limits their bytes."""
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                check = _Limits(archive, most or MAX_UNPACKED_BYTES)
                named = [(check(info.filename, info.file_size), info) for info in zipped.infolist()]
                for name, info in named:
                    if name and not info.is_dir():
                        yield name, partial(_read, archive, partial(zipped.read, info))
        else:
            with tarfile.open(archive) as tarred:
                check = _Limits(archive, most or MAX_UNPACKED_BYTES)
                for entry in tarred:
                    name = check(entry.name, entry.size)
                    if name and entry.isfile() and (file := tarred.extractfile(entry)):
                        yield name, partial(_read, archive, file.read)
    except _DAMAGE as error:
        raise _damaged(archive, error) from None


_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError)


def _damaged(archive: Path, error: Exception) -> UsageError:
    return UsageError(f"Cannot read the archive {archive}: {str(error).splitlines()[0]}")


def _read(archive: Path, read: Callable[[], bytes]) -> bytes:
    try:
        return read()
    except _DAMAGE as error:
        raise _damaged(archive, error) from None


class _Limits:
    """Counts members, and gives each one's clean path ("" for litter)."""

    def __init__(self, archive: Path, most: int) -> None:
        self.archive, self.most, self.count, self.size = archive, most, 0, 0

    def __call__(self, name: str, size: int) -> str:
        self.count, self.size = self.count + 1, self.size + size
        parts = [part for part in re.split(r"[\\/]", name) if part not in ("", ".")]
        if ".." in parts or re.match(r"[\\/]|[A-Za-z]:", name):
            raise UsageError(f"{self.archive} is refused: {name!r} leads outside its folder.")
        if self.size > self.most or self.count > MAX_MEMBERS or len(parts) > MAX_DEPTH:
            raise UsageError(
                f"{self.archive} is refused: it unpacks to more than {self.most / 1e9:g} "
                f"GB, {MAX_MEMBERS:,} files or {MAX_DEPTH} levels. Unpack it and name the folder."
            )
        return "" if any(map(is_litter, parts)) else "/".join(parts)
