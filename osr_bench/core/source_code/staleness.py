"""Notice a module that was edited after this process imported it, as happens in a notebook."""

import sys
import time
from importlib.machinery import ModuleSpec
from pathlib import Path

from osr_bench.core.source_code import syntax

_STARTED = time.time()
# Each file has the spec of its import, and its hash then. The hash is None if it is not known.
_first_seen: dict[Path, tuple[ModuleSpec, str | None]] = {}


def is_stale(name: str, file: Path) -> bool:
    """Return whether the imported module of that name is older than the code in its file."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return False
    meaning = syntax.meaning(file.read_bytes())
    first_spec, imported_meaning = _first_seen.get(file, (None, None))
    if first_spec is not spec:  # a reload makes a new spec
        imported_meaning = None if _was_edited_unseen(spec, file) else meaning
        _first_seen[file] = spec, imported_meaning
    return imported_meaning != meaning


def _was_edited_unseen(spec: ModuleSpec, file: Path) -> bool:
    """Return whether a file was edited between its import and our first look at it.

    An import renews a module's bytecode, so bytecode that is older than the file shows such an
    edit.
    """
    if sys.dont_write_bytecode or not spec.cached or not Path(spec.cached).is_file():
        return False
    edited = file.stat().st_mtime
    return max(_STARTED, Path(spec.cached).stat().st_mtime) < edited <= time.time()
