"""Hash an object in memory: its code, its attributes and every value that its code reads."""

import dis
import hashlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from osr_bench.core.user_code import libraries

_PLAIN = type(None), bool, int, float, complex, str, bytes, range, slice, PurePath
_GROWING = ("append", "extend", "add", "update")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


def digest(thing: Any) -> str:
    """Return the hash. It leaves out a torch module's own weights, which are hashed apart."""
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
        yield f"seen {seen[id(thing)][0]}"
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        yield from (repr((thing.shape, thing.dtype.str)), thing.tobytes())
    elif _is_of_torch(thing, "Tensor"):
        yield from _pieces(_values_of(thing), seen)
    else:
        if not isinstance(thing, tuple | frozenset):  # whether equal ones are shared is chance
            seen[id(thing)] = len(seen), thing
        yield type(thing).__name__
        weights = weights or isinstance(thing, FunctionType | type)
        for part in _parts(thing, weights):
            yield from _pieces(part, seen, weights=weights)
        yield "end"


def _values_of(tensor: Any) -> Any:
    try:
        dense = tensor.detach().cpu()
        dense = dense.dequantize() if dense.is_quantized else dense.to_dense()
        if dense.is_floating_point() and dense.element_size() < 4:
            dense = dense.float()  # numpy lacks bfloat16
        return dense.numpy(force=True)
    except (RuntimeError, ValueError):  # a meta, traced or uninitialised tensor has no values
        return str(tensor.dtype)


def _parts(thing: Any, weights: bool) -> list[Any]:
    if isinstance(thing, Mapping):
        return [part for pair in thing.items() for part in pair]
    if isinstance(thing, set | frozenset):
        return sorted(map(digest, thing))
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, CodeType):
        return _instructions(thing)
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    if isinstance(thing, property):
        return [thing.fget, thing.fset]
    if isinstance(thing, cached_property):
        return [thing.func]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, BuiltinFunctionType):
        return [thing.__module__, thing.__qualname__]
    if isinstance(thing, FunctionType | type):
        if libraries.is_library(thing.__module__ or ""):
            return [thing.__module__, thing.__qualname__]
        return _function(thing) if isinstance(thing, FunctionType) else _class(thing)
    if isinstance(thing, ModuleType):
        if libraries.is_library(thing.__name__):
            return [thing.__name__]
        return [{name: value for name, value in vars(thing).items() if not name.startswith("__")}]
    if _is_of_torch(thing, "Module"):
        return _torch_module(thing, weights)
    return [type(thing), _state(thing)]


def _instructions(code: CodeType) -> list[Any]:
    """Only the constants that are loaded count, so a docstring does not."""
    steps = [
        (step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval)
        for step in dis.get_instructions(code)
    ]
    return [code.co_varnames, code.co_exceptiontable, *steps]


def _torch_module(module: Any, weights: bool) -> list[Any]:
    if _is_of_torch(module, "OptimizedModule"):  # the shell of `torch.compile`
        return [module._orig_mod]
    bookkeeping, members = vars(sys.modules["torch"].nn.Module()), vars(module)
    attributes = {name: value for name, value in members.items() if name not in bookkeeping}
    if _is_of_torch(module, "ScriptModule"):  # its private attributes are TorchScript's own
        attributes = {name: value for name, value in attributes.items() if name[0] != "_"}
        with suppress(AttributeError, RuntimeError):  # a container has no code
            code, constants = module.code_with_constants
            attributes["script"] = code, constants.const_mapping
    unsaved = {
        name: buffer
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
        if name in module._non_persistent_buffers_set
    }
    hooks = [list(members[name].values()) for name in _HOOKS]
    state = module.state_dict() if weights else None
    return [type(module), attributes, unsaved, list(module._modules.items()), hooks, state]


def _state(thing: Any) -> Any:
    """Return what a copy of an object would be made from, and any function that it wraps."""
    attributes = getattr(thing, "__dict__", None) or {}
    if "__wrapped__" in attributes:
        return attributes["__wrapped__"]
    try:
        recipe = thing.__reduce_ex__(4)
    except Exception:  # a file, a lock or a connection cannot be copied
        return None if libraries.is_library(type(thing).__module__) else attributes
    if isinstance(recipe, str):
        return recipe
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _function(function: FunctionType) -> list[Any]:
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, vars(function), _read_by(function)]


def _class(cls: type) -> list[Any]:
    generated: tuple[str, ...] = ("__", "_abc_")
    if hasattr(cls, "__pydantic_complete__"):
        generated += ("model_",)
    members = {
        name: value
        for name, value in vars(cls).items()
        if isinstance(value, FunctionType) or not name.startswith(generated)
    }
    return [cls.__name__, cls.__bases__, members]


def _read_by(function: FunctionType) -> dict[str, Any]:
    """Return its globals, closure and imports, without those that it changes, such as a log."""
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is not assigned yet
            scope[name] = cell.cell_contents
    steps = list(_steps(function.__code__))
    read, changed = {}, set()
    for at, step in enumerate(steps):
        if step.opname in _LOADS and step.argval in scope:
            name, value, following = step.argval, scope[step.argval], at + 1
            while _is_attribute_of_users_module(value, steps[following]):
                attribute = steps[following].argval
                name, value = f"{name}.{attribute}", vars(value)[attribute]
                following += 1
            read[name] = value
            if isinstance(value, list | set | dict) and steps[following].argval in _GROWING:
                changed.add(name)
        elif step.opname == "STORE_GLOBAL":
            changed.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, names = (earlier.argval for earlier in steps[at - 2 : at])
            read[f"import {step.argval} {names}"] = _imported(step.argval, scope, names, level)
    return {name: value for name, value in read.items() if name not in changed}


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner)


def _is_attribute_of_users_module(value: Any, step: dis.Instruction) -> bool:
    return (
        isinstance(value, ModuleType)
        and step.opname in _ATTRIBUTE_LOADS
        and step.argval in vars(value)
        and not libraries.is_library(value.__name__)
    )


def _imported(name: str, scope: dict[str, Any], names: Any, level: int) -> Any:
    """Return what an import inside a function gets from the user's modules."""
    if not level and libraries.is_library(name):
        return None
    try:
        module = importlib.__import__(name, scope, None, names or (), level)
    except Exception:  # the function reports it, if it ever gets there
        return None
    return [getattr(module, one, None) for one in names] if names else module


def _is_of_torch(thing: Any, name: str) -> bool:
    return any(c.__name__ == name and c.__module__[:5] == "torch" for c in type(thing).__mro__)
