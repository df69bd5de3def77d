"""Hash files and data, and write files so that no reader ever sees half of a file."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import fsync, stat
from pathlib import Path

from osr_bench.core import progress
from osr_bench.errors import OsrBenchError

_PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial")


def digest_of(value: object) -> str:
    """Return a hash of plain data. The order of dictionary keys does not change the hash."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def signature(path: str | Path) -> bytes:
    """Return bytes that change with any write to a file, without reading the file."""
    info = stat(path)  # noqa: PTH116  # millions of files may pass here
    return ascii((str(path), info.st_size, info.st_mtime_ns, info.st_ctime_ns)).encode()


def slug(text: str) -> str:
    """Return a user's text as a harmless part of a file name. It is not unique, so add a key."""
    return re.sub(r"[^A-Za-z0-9_+]+", "-", text).strip("-")[:48] or "x"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message that names the place."""
    try:
        yield
    except OSError as error:
        raise OsrBenchError(
            f"Cannot write {path}: {error.strerror or error}. Free some space (`osr-bench cache "
            "clean`), or name a writable folder with --results, OSR_BENCH_CACHE or OSR_BENCH_DATA."
        ) from error


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """Yield an unused name in the folder of `path`. A file that keeps that name is deleted."""
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def publishing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds.

    If `durable` is true, the content reaches the disk before the file is renamed.
    """
    with temporary_beside(path) as partial, writing(path):
        yield partial
        if durable:
            with partial.open("rb+") as file:
                fsync(file.fileno())
        partial.replace(path)


def is_partial(path: Path) -> bool:
    """Return whether a file has a temporary name. A killed process leaves such files behind."""
    return bool(_PARTIAL.fullmatch(path.name))


def publish(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Write a whole file under a temporary name, and then rename it to `path`."""
    with publishing(path, durable=durable) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock of `path`, after waiting for any other process that holds it.

    The lock only saves duplicate work. Safety comes from renaming finished files.
    """
    from filelock import FileLock, Timeout  # Commands that only read start faster without it.

    lock = FileLock(path.with_name(f".{path.name}.lock"))
    with suppress(OSError, NotImplementedError):  # some network file systems have no locks
        try:
            lock.acquire(blocking=False)
        except Timeout:
            with progress.track("waiting for another process"):
                lock.acquire()
    try:
        yield
    finally:
        lock.release()
