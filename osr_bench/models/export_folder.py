"""Prepare the folder of an export, so that an interrupted export does not block the next."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from osr_bench.core.files import is_partial, publish, writing
from osr_bench.errors import UsageError

UNFINISHED = ".unfinished-export"  # This file lists the files that an export in progress writes.


def check_empty(out: Path) -> None:
    """Refuse a folder that holds anything but the remains of an unfinished export."""
    if out.exists() and not (out.is_dir() and _holds_only_remains(out)):
        raise UsageError(f"{out} exists and is not an empty folder.")


@contextmanager
def filling(out: Path, names: Sequence[str]) -> Iterator[None]:
    """Clear away any remains, and mark the folder as unfinished while the files are written."""
    check_empty(out)
    marker = out / UNFINISHED
    with writing(out):
        for path in sorted(out.rglob("*"), reverse=True):
            if path.is_dir():
                path.rmdir()
            elif path != marker:
                path.unlink()
    publish(marker, "\n".join(names))
    yield
    with writing(out):
        marker.unlink()


def _holds_only_remains(out: Path) -> bool:
    marker = out / UNFINISHED
    names = marker.read_text("utf-8", "replace").splitlines() if marker.is_file() else []
    listed = {out / name for name in names}
    their_folders = {folder for path in listed for folder in path.parents}
    remains = {marker, *listed, *their_folders}
    return all(path in remains or is_partial(path) for path in out.rglob("*"))
