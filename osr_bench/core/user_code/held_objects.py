"""Hold the objects that a notebook passes, under references that a job can carry.

Nothing is pickled, so the runs of an object stay in this process. A reference holds a hash of the
object's code, so an edited cell makes a new run.
"""

import ast
import inspect
import linecache
import re
import sys
from typing import Any

from osr_bench.core.user_code.digests import digest as digest
from osr_bench.errors import UsageError

_REFERENCE = re.compile(r"python:([^@]+)@[0-9a-f]{16}")

_held: dict[str, Any] = {}  # the objects, by their references
_codes: dict[int, str] = {}  # the hash of each held object, by the object's id


def hold(value: Any) -> str:
    """Hold an object, and return the reference under which `find` returns it."""
    name = getattr(value, "__name__", type(value).__name__).strip("<>")
    _codes[id(value)] = code = digest(value)[:16]
    reference = f"python:{name}@{code}"
    if (former := _held.get(reference, value)) is not value:
        _codes.pop(id(former), None)
    _held[reference] = value
    return reference


def name_in(reference: str) -> str | None:
    """Return the object's name in a reference that `hold` made, or None for any other reference."""
    match = _REFERENCE.fullmatch(reference)
    return match[1] if match else None


def find(reference: str) -> Any:
    if reference not in _held:
        raise UsageError(
            f"{name_in(reference)} was an object of another Python process. Pass it again, as in "
            "`osr_bench.load_model(RUN, method=..., backbone=...)`, or put it in a .py file and "
            "run it as FILE.py:NAME."
        )
    return _held[reference]


def code_of(value: Any) -> str | None:
    """Return the hash that an object had when it was last held, or None if it is not held."""
    return _codes.get(id(value)) if any(value is held for held in _held.values()) else None


def can_be_imported(cls: type) -> bool:
    """Return whether another process can import a class without rerunning the calling script."""
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py") or getattr(module, cls.__qualname__, None) is not cls:
        return False
    return cls.__module__ != "__main__" or _is_guarded(file)


def _is_guarded(file: str) -> bool:
    """Return whether the script's running statement is under `if __name__ == "__main__"`."""
    frame = inspect.currentframe()
    line = 0
    while frame:
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename == file:
            line = frame.f_lineno
        frame = frame.f_back
    return any(
        isinstance(node, ast.If)
        and "__name__" in ast.unparse(node.test)
        and node.lineno <= line <= (node.end_lineno or 0)
        for node in ast.parse("".join(linecache.getlines(file))).body
    )
