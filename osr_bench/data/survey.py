"""Find each image file's hash, size and colours. A file is read again only if it changes."""

import hashlib
import time
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core import progress
from osr_bench.core.files import digest_of, locked
from osr_bench.core.parallel import in_parallel
from osr_bench.data.image_files import ImageFiles
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import Looks, looks_of
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

_ROW = np.dtype(
    [("signature", "S16"), ("hash", "S32")] + [(name, "<i4") for name in Looks.__dataclass_fields__]
)
_FILES_PER_PIECE = 128
_SECONDS_BETWEEN_SAVES = 60.0
# Up to this many files are hashed in this process, as importing torch's loader would take longer.
_HASHED_ALONE = 100_000


def survey_files(
    root: Path, source: str, images: ImageFiles, *, decode: bool
) -> tuple[Array, dict[int, str]]:
    """Survey image files, and keep the findings in the cache.

    Args:
        root: The cache folder.
        source: The name under which the findings are cached.
        images: The files.
        decode: Whether to decode the files and find their `Looks`, or only to hash them.

    Returns:
        A structured array with a row for each file, and for each unreadable file the reason, by
        the file's index.
    """
    folder = cache.dataset_folder(root, digest_of(["survey", source, decode, _ROW.descr]))
    path = folder / "survey.json"
    faults: dict[int, str] = {}
    rows = np.zeros(len(images), _ROW)
    rows["signature"] = images.signatures()
    with locked(folder):
        if earlier := CacheEntry.find(path):
            _fill_in(rows, earlier["rows"])
        if (rows["hash"] == b"").any():
            faults = _read_missing(rows, images, path, Path(source).name, decode=decode)
    cache.note_use(folder)
    return rows, faults


def _read_missing(
    rows: Array, images: ImageFiles, path: Path, name: str, *, decode: bool
) -> dict[int, str]:
    """Fill in the rows that have no hash, save them now and then, and return the faults."""
    missing = np.flatnonzero(rows["hash"] == b"")
    starts = range(0, len(missing), _FILES_PER_PIECE)
    pieces = [missing[start : start + _FILES_PER_PIECE] for start in starts]
    worth_workers = decode or len(missing) > _HASHED_ALONE
    results = in_parallel(
        partial(_read, images, decode), pieces, files=len(missing) if worth_workers else 0
    )
    faults = {}
    last_save = time.monotonic()
    with progress.track(f"checking the images of {name}", len(missing)) as advance:
        for piece, findings in zip(pieces, results, strict=True):
            for index, finding in zip(piece.tolist(), findings, strict=True):
                if isinstance(finding, str):
                    faults[index] = finding
                else:
                    rows[index] = (rows["signature"][index], *finding)
            advance(len(piece))
            if time.monotonic() > last_save + _SECONDS_BETWEEN_SAVES:
                _save(rows, path, name)
                last_save = time.monotonic()
    _save(rows, path, name)
    return faults


def _save(rows: Array, path: Path, name: str) -> None:
    """Store the rows that have a hash, sorted by signature so that `_fill_in` can search them."""
    writer = EntryWriter(path)
    writer.add("rows", [np.sort(rows[rows["hash"] != b""], order="signature")])
    writer.replace({"label": f"the files of {name}"})


def unreadable(messages: list[str], remedy: str) -> UsageError:
    """Return the error that lists unreadable images, with one message for each image."""
    count = "1 image" if len(messages) == 1 else f"{len(messages):,} images"
    return UsageError("\n  ".join([f"{count} cannot be read. {remedy}", *messages]))


def _fill_in(rows: Array, earlier: Array) -> None:
    """Copy an earlier survey's findings into the rows of the files that have not changed."""
    if not len(earlier):
        return
    nearest = np.searchsorted(earlier["signature"], rows["signature"]).clip(max=len(earlier) - 1)
    unchanged = earlier["signature"][nearest] == rows["signature"]
    rows[unchanged] = earlier[nearest[unchanged]]


def _read(images: ImageFiles, decode: bool, piece: Array) -> list[tuple[Any, ...] | str]:
    """Return the hash and the looks of each file in a piece, or the reason why it is unreadable."""
    findings: list[tuple[Any, ...] | str] = []
    for index in piece.tolist():
        try:
            content = images.content(index)
            looks = looks_of(content, images.name(index)) if decode else Looks()
            findings.append((hashlib.sha256(content).digest(), *astuple(looks)))
        except UsageError as error:
            findings.append(str(error))
    return findings
