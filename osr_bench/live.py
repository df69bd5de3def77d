"""Objects that exist in this process alone, such as a notebook's classes and trained modules.

Nothing is pickled, so their runs stay in this process. A reference holds a hash of the object's
code, which makes an edited cell a new run.
"""

import argparse
import ast
import dataclasses
import dis
import hashlib
import inspect
import linecache
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from osr_bench.errors import UsageError

_REFERENCE = re.compile(r"python:([^@]+)@[0-9a-f]{16}")
_PLAIN = type(None), bool, int, float, complex, str, bytes, range, slice, PurePath
_GROWING = ("append", "extend", "add", "update")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")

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


def digest(thing: Any) -> str:
    """Of its code and of the values that this reads. A module's weights are not among them."""
    content = hashlib.sha256()
    for piece in _pieces(thing, {}):
        content.update(piece if isinstance(piece, bytes) else f"{piece}\0".encode())
    return content.hexdigest()[:24]


def _pieces(thing: Any, seen: dict[int, Any], *, weights: bool = False) -> Iterator[str | bytes]:
    """`weights` is true for what a function reads, which no other digest covers."""
    import numpy as np

    if isinstance(thing, (*_PLAIN, np.generic)):
        yield ascii(thing)
    elif id(thing) in seen:
        yield "seen"
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        yield from (repr((thing.shape, thing.dtype.str)), thing.tobytes())
    elif _is_of_torch(thing, "Tensor"):
        plain = thing.detach().cpu()
        yield from _pieces((plain.float() if plain.is_floating_point() else plain).numpy(), seen)
    else:
        if not isinstance(thing, tuple | frozenset):  # whether equal ones are shared is chance
            seen[id(thing)] = thing
        yield type(thing).__name__
        weights = weights or isinstance(thing, FunctionType | type)
        for part in _parts(thing, weights):
            yield from _pieces(part, seen, weights=weights)
        yield "end"


def _parts(thing: Any, weights: bool) -> list[Any]:
    if isinstance(thing, Mapping):
        return [part for pair in thing.items() for part in pair]
    if isinstance(thing, set | frozenset):
        return sorted(map(digest, thing))
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, staticmethod | classmethod | property):
        return [thing.fget if isinstance(thing, property) else thing.__func__]
    if isinstance(thing, FunctionType | type):
        return _definition(thing) if _is_users(thing) else [thing.__module__, thing.__qualname__]
    if _is_of_torch(thing, "Module"):
        own = {k: v for k, v in vars(thing).items() if k[0] != "_" and k != "training"}
        own["script"] = getattr(thing, "code", None)  # TorchScript keeps its code here
        inner = [list(thing.named_children()), *(list(vars(thing)[n].values()) for n in _HOOKS)]
        return [type(thing), own, inner, thing.state_dict() if weights else None]
    settings = isinstance(thing, SimpleNamespace | argparse.Namespace)
    if settings or dataclasses.is_dataclass(thing) or _is_users(type(thing)):
        return [type(thing), getattr(thing, "__dict__", None)]
    return []


def _definition(thing: FunctionType | type) -> list[Any]:
    if isinstance(thing, FunctionType):
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, _read_by(thing)]
    own = {
        name: value
        for name, value in vars(thing).items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_", "model_"))
    }
    return [thing.__name__, thing.__bases__, own]


def _read_by(function: FunctionType) -> dict[str, Any]:
    """Its globals and closure, without those that it changes itself, such as a log."""

    def steps(code: CodeType) -> Iterator[dis.Instruction]:
        yield from dis.get_instructions(code)
        for inner in code.co_consts:
            yield from steps(inner) if isinstance(inner, CodeType) else ()

    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            scope[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    read, changed = {}, set()
    for step, following in pairwise(steps(function.__code__)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME") and step.argval in scope:
            read[step.argval] = value = scope[step.argval]
            if isinstance(value, list | set | dict) and following.argval in _GROWING:
                changed.add(step.argval)
        elif step.opname == "STORE_GLOBAL":
            changed.add(step.argval)
    return {name: value for name, value in read.items() if name not in changed}


def _is_users(thing: FunctionType | type) -> bool:
    """Not of Python, of an installed library or of the harness."""
    top = (thing.__module__ or "").partition(".")[0]
    file = getattr(sys.modules.get(thing.__module__), "__file__", None) or ""
    installed = not {"site-packages", "dist-packages"}.isdisjoint(PurePath(file).parts)
    return top == "__main__" or not (top in {*sys.stdlib_module_names, "osr_bench"} or installed)


def _is_of_torch(thing: Any, name: str) -> bool:
    return any(c.__name__ == name and c.__module__[:5] == "torch" for c in type(thing).__mro__)
