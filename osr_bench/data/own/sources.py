"""Tell what kind of data a path holds, read it, and notice when it changes."""

import hashlib
import tempfile
from collections.abc import Iterable
from pathlib import Path

from osr_bench.data import archives
from osr_bench.data.own import folders, manifests, outputs, tables, vectors
from osr_bench.data.own.collection import Collection
from osr_bench.errors import UsageError


def _manifest(path: Path) -> tables.CsvFile | None:
    return manifests.find(path) if path.suffix.lower() in tables.SUFFIXES else None


def refuse_logits(path: Path) -> None:
    if path.is_file() and path.suffix.lower() in (*tables.SUFFIXES, ".npz") and not _manifest(path):
        outputs.refuse_logits(path)


def stamp(path: Path, *, given: bool = False) -> str:
    """Changes when any file behind `path` does. It only saves decoding: keys come from content."""
    files: Iterable[Path] = [path]
    if path.is_dir():
        files = [*archives.walk(path), *path.glob("*/"), *path.glob("*/*/")]  # empty classes count
    elif not given and (table := _manifest(path)):
        files = [path, *manifests.read(table, labelled=False).files]
    content = hashlib.sha256()
    for file in files:
        if not file.exists():
            raise UsageError(f"{file} is a broken link.")
        info = file.stat()
        content.update(
            ascii((str(file), info.st_size, info.st_mtime_ns, info.st_ctime_ns)).encode()
        )
    return content.hexdigest()


def read(
    path: Path, scratch: Path, like: Collection | None = None, *, given: bool = False
) -> Collection:
    """Known samples; or, given the known ones as `like`, unknown samples of the same kind."""
    labelled = like is None
    if given:
        return outputs.read(path, like.features if like else None)
    if path.is_dir():
        return folders.read(path, path, labelled=labelled)
    if archives.is_archive(path):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        folders.unpack(path, folder)
        return folders.read(folder, path, labelled=labelled)
    if table := _manifest(path):
        return manifests.read(table, labelled=labelled)
    if path.suffix.lower() not in (*tables.SUFFIXES, *vectors.NUMPY_SUFFIXES):
        raise UsageError(
            f"Cannot tell what {path} is. Give a folder or archive of class folders, a CSV file, "
            "an .npz file or a TOML description."
        )
    return vectors.read_unlabelled(path, like.features) if like else vectors.read_labelled(path)
