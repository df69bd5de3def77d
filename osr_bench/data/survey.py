"""Each image file's hash, size and colours. A file is read once, and again only if it changes."""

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
_PIECE = 128  # files
_SAVE_EVERY = 60.0  # seconds
_HASHED_ALONE = 100_000  # files; for fewer, importing torch's loader takes longer than it saves


def of(
    root: Path, source: str, images: ImageFiles, *, decode: bool
) -> tuple[Array, dict[int, str]]:
    """A row for each file, and why some cannot be read. Without `decode`, only hashes are taken."""
    folder = cache.dataset_folder(root, digest_of(["survey", source, decode, _ROW.descr]))
    path, faults = folder / "survey.json", dict[int, str]()
    rows = np.zeros(len(images), _ROW)
    rows["signature"] = images.signatures()

    def save() -> None:
        writer = EntryWriter(path)
        writer.add("rows", [np.sort(rows[rows["hash"] != b""], order="signature")])
        writer.replace({"label": f"the files of {Path(source).name}"})

    with locked(folder):
        if earlier := CacheEntry.find(path):
            _fill_in(rows, earlier["rows"])
        if len(new := np.flatnonzero(rows["hash"] == b"")):
            pieces = [new[start : start + _PIECE] for start in range(0, len(new), _PIECE)]
            load = len(new) if decode or len(new) > _HASHED_ALONE else 0
            results = in_parallel(partial(_read, images, decode), pieces, load)
            saved = time.monotonic()
            with progress.track(f"checking the images of {Path(source).name}", len(new)) as advance:
                for piece, found in zip(pieces, results, strict=True):
                    for at, one in zip(piece.tolist(), found, strict=True):
                        if isinstance(one, str):
                            faults[at] = one
                        else:
                            rows[at] = (rows["signature"][at], *one)
                    advance(len(piece))
                    if time.monotonic() > saved + _SAVE_EVERY:
                        save()
                        saved = time.monotonic()
            save()
    cache.note_use(folder)
    return rows, faults


def unreadable(messages: list[str], remedy: str) -> UsageError:
    count = "1 image" if len(messages) == 1 else f"{len(messages):,} images"
    return UsageError("\n  ".join([f"{count} cannot be read. {remedy}", *messages]))


def _fill_in(rows: Array, earlier: Array) -> None:
    if len(earlier):
        at = np.searchsorted(earlier["signature"], rows["signature"]).clip(max=len(earlier) - 1)
        same = earlier["signature"][at] == rows["signature"]
        rows[same] = earlier[at[same]]


def _read(images: ImageFiles, decode: bool, piece: Array) -> list[tuple[Any, ...] | str]:
    found: list[tuple[Any, ...] | str] = []
    for at in piece.tolist():
        try:
            content = images.content(at)
            looks = looks_of(content, images.name(at)) if decode else Looks()
            found.append((hashlib.sha256(content).digest(), *astuple(looks)))
        except UsageError as error:
            found.append(str(error))
    return found
