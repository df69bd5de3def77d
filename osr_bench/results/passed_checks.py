"""Remember which files have matched their key and checksum, as these checks take the most time.

Only digests of whole files are remembered, and never a name, a time or a figure. A file that
differs in any byte is therefore checked again, and a lost or damaged list costs only time.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import osr_bench
from osr_bench.core import settings
from osr_bench.core.files import digest_of, publish
from osr_bench.errors import OsrBenchError

FEWEST_FILES = 100  # Fewer files are checked in a moment, so no list is kept for them.


@dataclass
class PassedChecks:
    """The SHA-256 digests of the files that have passed, earlier and during this reading."""

    earlier: set[str] = field(default_factory=set)
    now: set[str] = field(default_factory=set)


@contextmanager
def remembered(results_folder: Path) -> Iterator[PassedChecks]:
    """Yield the passed checks of a results folder, and then update their list in the cache."""
    name = digest_of([osr_bench.__version__, str(results_folder.absolute())])
    path = settings.cache_dir() / "passed-checks" / name
    passed = PassedChecks()
    with suppress(OSError, ValueError):
        passed.earlier = set(path.read_text("ascii").split())
    yield passed
    if len(passed.now) >= FEWEST_FILES and passed.now != passed.earlier:
        with suppress(OsrBenchError):  # The cache may be full or read-only.
            publish(path, "\n".join(passed.now), durable=False)
