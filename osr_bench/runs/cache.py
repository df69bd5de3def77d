"""The cache folder. Deleting any of it loses only time."""

import json
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from osr_bench.dataset import Array
from osr_bench.files import publish, writing

KINDS = ("networks", "models", "datasets")


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    label: str
    size: int
    idle_days: float


def network_folder(root: Path, key: str) -> Path:
    return root / "networks" / key


def model_folder(root: Path, key: str) -> Path:
    return root / "models" / key


def weights_path(root: Path, key: str) -> Path:
    return network_folder(root, key) / "weights.safetensors"


def touch(folder: Path) -> None:
    """Note a use, for `cache clean --older-than`."""
    with suppress(OSError):
        folder.touch()


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    import numpy as np
    import safetensors.numpy

    publish(path, safetensors.numpy.save({k: np.asarray(a, order="C") for k, a in arrays.items()}))


def load_arrays(path: Path) -> dict[str, Array] | None:
    """None if the file is missing or damaged."""
    import safetensors.numpy

    try:
        return safetensors.numpy.load_file(path)
    except (FileNotFoundError, safetensors.SafetensorError):
        return None


def entries(root: Path) -> Iterator[Entry]:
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
                    yield Entry(kind, path, _label(path), size, idle)


def remove(entry: Entry) -> None:
    with writing(entry.path):
        shutil.rmtree(entry.path)


def _label(folder: Path) -> str:
    for path in folder.glob("*.json"):
        with suppress(ValueError, KeyError):
            about = json.loads(path.read_bytes())
            return str(about.get("notes", about)["label"])
    return "unfinished"
