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

from osr_bench import progress
from osr_bench.files import publishing, writing

KINDS = ("networks", "models", "datasets")

_MARK, _BLANK = b'"sha256":"', "0" * 64
_MARK_WITHIN = 64  # bytes; safetensors puts the metadata first


@dataclass(frozen=True)
class CacheEntry:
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
    content = save({"sha256": _BLANK})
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
    progress.warn(f"The cached file {path} is damaged, and is made again.")
    return None


def entries(root: Path) -> Iterator[CacheEntry]:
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
                    yield CacheEntry(kind, path, _label(path), size, idle)


def remove(entry: CacheEntry) -> None:
    with writing(entry.path):
        shutil.rmtree(entry.path)


def _around_checksum(content: bytes, mark: int) -> tuple[memoryview, memoryview, memoryview]:
    view, start = memoryview(content), mark + len(_MARK)
    return view[:start], view[start : start + len(_BLANK)], view[start + len(_BLANK) :]


def _checksum(path: Path, before: memoryview, after: memoryview) -> bytes:
    checksum = hashlib.sha256(path.name.encode())
    checksum.update(before)
    checksum.update(after)
    return checksum.hexdigest().encode()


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
