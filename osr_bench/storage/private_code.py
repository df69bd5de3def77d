"""Keep machine code in a cache that other users may be able to write to.

A checksum alone would not do, because whoever plants a file can compute its checksum. So the code
lies in a folder that only its owner can enter, and code in any other folder is never returned.
"""

import hashlib
import json
import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from osr_bench.core.files import publish
from osr_bench.errors import OsrBenchError
from osr_bench.storage.cache import note_use

CODE_FILE = "code.bin"  # This file holds a checksum, and then the code.
CHECKSUM_BYTES = 32


def read_code(folder: Path) -> bytes | None:
    """Return the code that this user stored in a folder, or None if it is absent or doubtful."""
    # The checks are made on what was opened, so a folder that is swapped later changes nothing.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), ExitStack() as opened:
        folder_descriptor = os.open(folder, flags | os.O_DIRECTORY)
        opened.callback(os.close, folder_descriptor)
        if not _is_private(os.fstat(folder_descriptor)):
            return None
        descriptor = os.open(CODE_FILE, flags, dir_fd=folder_descriptor)
        opened.callback(os.close, descriptor)
        info = os.fstat(descriptor)
        if info.st_uid != os.geteuid():
            return None
        content = os.read(descriptor, info.st_size)
        checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum == _checksum(folder, code):
            note_use(folder)
            return code
    return None


def store_code(folder: Path, code: bytes, *, label: str) -> None:
    """Store code for `read_code`. If the cache is read-only or cannot be private, do nothing."""
    with suppress(OSError, OsrBenchError):
        if folder.exists() and not _is_private(folder.lstat()):
            shutil.rmtree(folder)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder.lstat()):
            publish(folder / CODE_FILE, _checksum(folder, code) + code, durable=False)
            publish(folder / "label.json", json.dumps({"notes": {"label": label}}), durable=False)


def _is_private(folder: os.stat_result) -> bool:
    return folder.st_uid == os.geteuid() and not folder.st_mode & 0o077


def _checksum(folder: Path, code: bytes) -> bytes:
    """Hash the code with its folder's name, so that a renamed folder does not pass for another."""
    return hashlib.sha256(folder.name.encode() + code).digest()
