"""The cache folder. Every entry is checked when it is read, and deleting any loses only time.

An entry is a folder named by a key. Its JSON file vouches for its main content by a digest, and
any other file carries a checksum of its own: see `write_checked`.
"""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from osr_bench.core import progress
from osr_bench.core.files import LARGE_BYTES, publishing, vouched, writing

KINDS = ("networks", "models", "datasets")

_MARK, BLANK = b'"sha256":"', "0" * 64
_MARK_WITHIN = 64  # bytes; safetensors puts the metadata first


@dataclass(frozen=True)
class CacheFolder:
    kind: str
    path: Path
    label: str
    size: int
    idle_days: float


def network_folder(root: Path, key: str) -> Path:
    return root / "networks" / key


def model_folder(root: Path, key: str) -> Path:
    return root / "models" / key


def dataset_folder(root: Path, key: str) -> Path:
    return root / "datasets" / key


def network_file(root: Path, key: str) -> Path:
    return network_folder(root, key) / "weights.safetensors"


def note_use(folder: Path) -> None:
    """Every reader of an entry calls this, so that `cache clean --older-than` spares it."""
    with suppress(OSError):
        os.utime(folder)


def write_checked(path: Path, save: Callable[[dict[str, str]], bytes]) -> None:
    """Write a safetensors file whose metadata holds a checksum of its name and all the rest.

    `save` takes the metadata and returns the file. One rename publishes content and checksum
    together, so a process that is killed never leaves them at odds.
    """
    content = save({"sha256": BLANK})
    before, _, after = _around_checksum(content, content.index(_MARK, 0, _MARK_WITHIN))
    with publishing(path) as partial, partial.open("wb") as file:
        file.writelines([before, _checksum(path, before, after), after])


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote, or None if it must be made again."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    if (at := content.find(_MARK, 0, _MARK_WITHIN)) >= 0:
        before, claimed, after = _around_checksum(content, at)
        if claimed == _checksum(path, before, after):
            return content
    elif _is_safetensors(content):
        return None  # release 0.1.0 wrote no checksum
    _report(path)
    return None


def seal(file: BinaryIO, name: str) -> None:
    """Fill in the checksum of such a file that was written piece by piece, with `BLANK` for it."""
    at, _, checksum = _streamed(file, name)
    file.seek(at)
    file.write(checksum)


def is_sound(path: Path) -> bool:
    """Like `read_checked`, for a file that may be too large to hold."""

    def check() -> bool:
        with path.open("rb") as file:
            _, claimed, checksum = _streamed(file, path.name)
        return claimed == checksum

    try:
        if path.stat().st_size < LARGE_BYTES:
            return read_checked(path) is not None
        if vouched(path, "checksum", check):
            return True
    except FileNotFoundError:
        return False
    _report(path)
    return False


def entries(root: Path) -> Iterator[CacheFolder]:
    """Only folders that we made: named by a key, and holding no other folder."""
    for kind in KINDS:
        for path in sorted((root / kind).glob("*")):
            if not re.fullmatch(r"[0-9a-f]{24}", path.name) or path.is_symlink():
                continue
            with suppress(OSError):  # another command may be replacing its files
                files = list(path.iterdir())
                if not any(file.is_dir() for file in files):
                    size = sum(file.stat().st_size for file in files)
                    idle = (time.time() - path.stat().st_mtime) / 86400
                    yield CacheFolder(kind, path, _label(path), size, idle)


def remove(entry: CacheFolder) -> None:
    with writing(entry.path):
        shutil.rmtree(entry.path)


def _around_checksum(content: bytes, mark: int) -> tuple[memoryview, memoryview, memoryview]:
    view, start = memoryview(content), mark + len(_MARK)
    return view[:start], view[start : start + len(BLANK)], view[start + len(BLANK) :]


def _checksum(path: Path, before: memoryview, after: memoryview) -> bytes:
    checksum = hashlib.sha256(path.name.encode())
    checksum.update(before)
    checksum.update(after)
    return checksum.hexdigest().encode()


def _streamed(file: BinaryIO, name: str) -> tuple[int, bytes, bytes]:
    """Where its checksum stands, the one that stands there, and the right one."""
    file.seek(0)
    at = file.read(_MARK_WITHIN).find(_MARK) + len(_MARK)
    file.seek(0)
    checksum, claimed = hashlib.sha256(name.encode() + file.read(at)), file.read(len(BLANK))
    while piece := file.read(1 << 20):
        checksum.update(piece)
    return at, claimed, checksum.hexdigest().encode()


def _report(path: Path) -> None:
    progress.warn(f"The cached file {path} is damaged, and is made again.")


def _is_safetensors(content: bytes) -> bool:
    import safetensors

    try:
        safetensors.deserialize(content)
    except safetensors.SafetensorError:
        return False
    return True


def _label(folder: Path) -> str:
    for path in folder.glob("*.json"):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            about = json.loads(path.read_bytes())
            return str(about.get("notes", about)["label"])
    return "unfinished"
