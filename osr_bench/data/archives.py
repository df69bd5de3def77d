"""Read folders and archives alike, in place and within limits."""

import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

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


def walk(root: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files under a folder, sorted. Links are followed, except round a loop."""
    if (real := root.resolve()) in _above:
        return
    if len(_above) > MAX_DEPTH:
        raise UsageError(f"{root} lies more than {MAX_DEPTH} folders deep.")
    with os.scandir(root) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if is_litter(entry.name):
            continue
        if entry.is_dir():
            yield from walk(Path(entry.path), (*_above, real))
        elif entry.is_file() or not Path(entry.path).exists():  # a broken link must be noticed
            yield Path(entry.path)


def members(archive: Path) -> Iterator[Member]:
    """The regular files of an archive. Links are never followed."""
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                check = _Limits(archive)
                named = [(check(info.filename, info.file_size), info) for info in zipped.infolist()]
                for name, info in named:
                    if name and not info.is_dir():
                        yield name, partial(_read, archive, partial(zipped.read, info))
        else:
            with tarfile.open(archive) as tarred:
                check = _Limits(archive)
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

    def __init__(self, archive: Path) -> None:
        self.archive, self.count, self.size = archive, 0, 0

    def __call__(self, name: str, size: int) -> str:
        self.count, self.size = self.count + 1, self.size + size
        parts = [part for part in re.split(r"[\\/]", name) if part not in ("", ".")]
        if ".." in parts or re.match(r"[\\/]|[A-Za-z]:", name):
            raise UsageError(f"{self.archive} is refused: {name!r} leads outside its folder.")
        if self.size > MAX_UNPACKED_BYTES or self.count > MAX_MEMBERS or len(parts) > MAX_DEPTH:
            raise UsageError(
                f"{self.archive} is refused: it unpacks to more than {MAX_UNPACKED_BYTES / 1e9:g} "
                f"GB, {MAX_MEMBERS:,} files or {MAX_DEPTH} levels. Unpack it and name the folder."
            )
        return "" if any(map(is_litter, parts)) else "/".join(parts)
