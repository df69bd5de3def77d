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

# A member is a file's path, with forward slashes, and a function that reads the file. The function
# works only until the next member is taken.
Member = tuple[str, Callable[[], bytes]]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def stem(name: str) -> str:
    """Return an archive's name without its suffixes, and without a browser's "(1)"."""
    return re.sub(r"( ?\(\d+\)|\.(zip|tar|tgz|gz|bz2|xz))+$", "", name, flags=re.IGNORECASE)


def is_litter(name: str) -> bool:
    """Return whether an operating system or a tool, and not the user, made a file or folder."""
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
    """Yield the paths of the files under a folder, in sorted order and without litter.

    Links are followed, unless they form a loop.

    Args:
        root: The folder.
        folders: Whether to yield the paths of folders too.
        enter: A function that says whether a folder is to be searched.
        above: The resolved folders that the recursion has passed on its way to `root`.
    """
    if (real := root.resolve()) in above or not enter(root):
        return
    if len(above) > MAX_DEPTH:
        raise UsageError(f"{root} lies more than {MAX_DEPTH} folders deep.")
    names = []
    subfolders = set()
    with os.scandir(root) as listing:
        for entry in listing:
            if entry.is_dir():
                subfolders.add(entry.name)
            elif not entry.is_file() and Path(entry).exists():
                continue  # skip pipes and devices, but keep a broken link, which must be noticed
            names.append(entry.name)
    prefix = os.path.join(root, "")  # noqa: PTH118  # millions of `Path`s would be slow
    for name in sorted(name for name in names if not is_litter(name)):
        if folders or name not in subfolders:
            yield prefix + name
        if name in subfolders:
            yield from file_names(root / name, folders=folders, enter=enter, above=(*above, real))


def unpack(archive: Path, folder: Path, max_bytes: int | None = None) -> None:
    for name, content in members(archive, max_bytes):
        with writing(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content())


def members(archive: Path, max_bytes: int | None = None) -> Iterator[Member]:
    """Yield the regular files of an archive, which may unpack to at most `max_bytes`.

    Links are never followed.
    """
    limits = _Limits(archive, max_bytes or MAX_UNPACKED_BYTES)
    try:
        if archive.suffix.lower() == ".zip":
            yield from _zip_members(archive, limits)
        else:
            yield from _tar_members(archive, limits)
    except _DAMAGE as error:
        raise _damaged(archive, error) from None


def _zip_members(archive: Path, limits: "_Limits") -> Iterator[Member]:
    with zipfile.ZipFile(archive) as zipped:
        # A zip file lists its members, so all of them are checked before any is read.
        names = [limits.admit(info.filename, info.file_size) for info in zipped.infolist()]
        for name, info in zip(names, zipped.infolist(), strict=True):
            if name and not info.is_dir():
                yield name, partial(_read, archive, partial(zipped.read, info))


def _tar_members(archive: Path, limits: "_Limits") -> Iterator[Member]:
    with tarfile.open(archive) as tarred:
        for entry in tarred:
            name = limits.admit(entry.name, entry.size)
            if name and entry.isfile() and (file := tarred.extractfile(entry)):
                yield name, partial(_read, archive, file.read)


_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError)


def _damaged(archive: Path, error: Exception) -> UsageError:
    return UsageError(f"Cannot read the archive {archive}: {str(error).splitlines()[0]}")


def _read(archive: Path, read: Callable[[], bytes]) -> bytes:
    try:
        return read()
    except _DAMAGE as error:
        raise _damaged(archive, error) from None


class _Limits:
    """The running totals of one archive's members, which must stay within the limits."""

    def __init__(self, archive: Path, max_bytes: int) -> None:
        self.archive = archive
        self.max_bytes = max_bytes
        self.count = 0
        self.size = 0

    def admit(self, name: str, size: int) -> str:
        """Count a member, and return its clean path, or "" if the member is litter."""
        self.count += 1
        self.size += size
        parts = [part for part in re.split(r"[\\/]", name) if part not in ("", ".")]
        if ".." in parts or re.match(r"[\\/]|[A-Za-z]:", name):
            raise UsageError(f"{self.archive} is refused: {name!r} leads outside its folder.")
        if self.size > self.max_bytes or self.count > MAX_MEMBERS or len(parts) > MAX_DEPTH:
            raise UsageError(
                f"{self.archive} is refused: it unpacks to more than {self.max_bytes / 1e9:g} "
                f"GB, {MAX_MEMBERS:,} files or {MAX_DEPTH} levels. Unpack it and name the folder."
            )
        return "" if any(map(is_litter, parts)) else "/".join(parts)
