"""Notice a module that was edited after this process imported it, as happens in a notebook."""

import sys
import time
from importlib.machinery import ModuleSpec
from pathlib import Path

from osr_bench.core.source_code import syntax

_STARTED = time.time()
_first_seen: dict[Path, tuple[ModuleSpec, str | None]] = {}


def is_stale(name: str, file: Path) -> bool:
    """Return whether the imported module of that name is older than the code in its file."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return False
    meaning = syntax.meaning(file.read_bytes())
    if file not in _first_seen or _first_seen[file][0] is not spec:  # a reload makes a new spec
        _first_seen[file] = spec, None if _was_edited_unseen(spec, file) else meaning
    return _first_seen[file][1] != meaning


def _was_edited_unseen(spec: ModuleSpec, file: Path) -> bool:
    """An import renews a module's bytecode, so older bytecode shows an edit after the import."""
    if sys.dont_write_bytecode or not spec.cached or not Path(spec.cached).is_file():
        return False
    edited = file.stat().st_mtime
    return max(_STARTED, Path(spec.cached).stat().st_mtime) < edited <= time.time()
