"""The layout of the cache folder. Deleting any part of it loses only time.

Each folder is named by a key, and holds one or several entries: see `CacheEntry`. A folder of
kernels holds machine code instead, and only its owner can list or clean it: see `private_code`.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from osr_bench.core.files import writing

KINDS = ("networks", "models", "datasets", "kernels")


@dataclass(frozen=True)
class CacheFolder:
    """One folder of the cache, as `cache list` shows it. `size` is in bytes."""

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


def kernel_folder(root: Path, key: str) -> Path:
    return root / "kernels" / key


def weights_manifest(root: Path, key: str) -> Path:
    return network_folder(root, key) / "weights.json"


def model_manifest(root: Path, key: str) -> Path:
    return model_folder(root, key) / "method.json"


def data_manifest(root: Path, key: str) -> Path:
    return dataset_folder(root, key) / "manifest.json"


def note_use(folder: Path) -> None:
    """Mark a folder as used now, so that `cache clean --older-than` spares it.

    Every reader of an entry must call this.
    """
    with suppress(OSError):
        os.utime(folder)


def entries(root: Path) -> Iterator[CacheFolder]:
    """Yield the folders that the harness has made, which are named by a key and hold no folder."""
    for kind in KINDS:
        for path in sorted((root / kind).glob("*")):
            if not re.fullmatch(r"[0-9a-f]{24}", path.name) or path.is_symlink():
                continue
            with suppress(OSError):  # another command may be replacing its files
                files = list(path.iterdir())
                if not any(file.is_dir() for file in files):
                    size = sum(file.stat().st_size for file in files)
                    idle_days = (time.time() - path.stat().st_mtime) / 86400
                    yield CacheFolder(kind, path, _label(path), size, idle_days)


def remove(folder: CacheFolder) -> None:
    with writing(folder.path):
        shutil.rmtree(folder.path)


def _label(folder: Path) -> str:
    for path in folder.glob("*.json"):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            return str(json.loads(path.read_bytes())["notes"]["label"])
    return "unfinished"
