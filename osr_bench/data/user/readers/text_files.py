"""Open a user's text file, which may be compressed."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

from osr_bench.core.files import signature
from osr_bench.data import archives
from osr_bench.errors import UsageError

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_DAMAGE = csv.Error, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSED


def suffix_of(path: Path) -> str:
    """Return a file's suffix in lower case, which for `table.csv.gz` is ".csv"."""
    return (Path(path.stem) if is_compressed(path) else path).suffix.lower()


@contextmanager
def opened(path: Path) -> Iterator[IO[str]]:
    try:
        if is_compressed(path):
            from pandas.io.common import get_handle

            _check_unpacked_size(path, signature(str(path)))
            with get_handle(path, "r", encoding="utf-8-sig", compression="infer") as handles:
                yield handles.handle
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                yield file
    except UnicodeDecodeError:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except _DAMAGE as error:
        raise UsageError(f"Cannot read {path}: {error}") from None


def lines(path: Path, *, stripped: bool = True) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is not blank."""
    with opened(path) as file:
        for line, text in enumerate(file, 1):
            if not text.isspace():
                yield line, text.strip() if stripped else text


@lru_cache(16)
def _check_unpacked_size(path: Path, version: bytes) -> None:
    """Refuse a file that unpacks to too much. `version` makes a changed file miss the memo."""
    from pandas.io.common import get_handle

    limit, size = archives.MAX_UNPACKED_BYTES, 0
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as handles:
            while block := handles.handle.read(1 << 24):
                if (size := size + len(block)) > limit:
                    raise ValueError(f"it unpacks to more than {limit / 1e9:.3g} GB, so unpack it")
    except ValueError as error:
        raise UsageError(f"Cannot read {path}: {error}") from None
