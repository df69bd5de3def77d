"""The user's code in this process: the objects that a notebook passes, and the files that run.

Nothing is pickled, so the runs of an object stay in this process. A reference holds a hash of the
object's code, which makes an edited cell a new run.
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

_held: dict[str, Any] = {}
_codes: dict[int, str] = {}  # by the id of an object that is held


def hold(thing: Any) -> str:
    """Returns the reference that finds it again."""
    name = getattr(thing, "__name__", type(thing).__name__).strip("<>")
    _codes[id(thing)] = code = digest(thing)[:16]
    reference = f"python:{name}@{code}"
    if (former := _held.get(reference, thing)) is not thing:
        _codes.pop(id(former), None)
    _held[reference] = thing
    return reference


def name_in(reference: str) -> str | None:
    """None if the reference has another form."""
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


def code_of(thing: Any) -> str | None:
    """The hash that it had when it was last passed to us; None if it is not held."""
    return _codes.get(id(thing)) if any(thing is held for held in _held.values()) else None


def can_be_imported(cls: type) -> bool:
    """By another process, and without running the script that is calling us again."""
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py") or getattr(module, cls.__qualname__, None) is not cls:
        return False
    return cls.__module__ != "__main__" or _is_guarded(file)


def _is_guarded(file: str) -> bool:
    """Whether the script's present statement stands under `if __name__ == "__main__"`."""
    frame, line = inspect.currentframe(), 0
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
