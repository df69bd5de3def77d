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

_PLAIN_TYPES = type(None), bool, int, float, complex, str, bytes, range, slice, PurePath
_GROWING_METHODS = ("append", "extend", "add", "update")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


def digest(value: Any) -> str:
    """Return the hash of an object. A torch module's own weights are left out, and hashed apart."""
    hasher = hashlib.sha256()
    for piece in _hash_input(value, {}):
        hasher.update(piece if isinstance(piece, bytes) else f"{piece}\0".encode())
    return hasher.hexdigest()[:24]


def _hash_input(
    value: Any, seen: dict[int, Any], *, weights: bool = False
) -> Iterator[str | bytes]:
    """Yield the texts and bytes that stand for a value in the hash.

    `seen` holds the objects that were visited, so that a cycle ends. `weights` says whether the
    weights of torch modules count. They do count in a module that a function or a class refers to,
    because no other digest covers that module.
    """
    import numpy as np

    if isinstance(value, (*_PLAIN_TYPES, np.generic)):
        yield ascii(value)
    elif id(value) in seen:
        yield f"seen {seen[id(value)][0]}"
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (repr((value.shape, value.dtype.str)), value.tobytes())
    elif _is_torch_type(value, "Tensor"):
        yield from _hash_input(_values_of(value), seen)
    else:
        if not isinstance(value, tuple | frozenset):  # Python shares equal constants by chance
            seen[id(value)] = len(seen), value
        yield type(value).__name__
        weights = weights or isinstance(value, FunctionType | type)
        for component in _components(value, weights):
            yield from _hash_input(component, seen, weights=weights)
        yield "end"


def _values_of(tensor: Any) -> Any:
    """Return a tensor's values as an array, or the name of its type if it has no values."""
    try:
        dense = tensor.detach().cpu()
        dense = dense.dequantize() if dense.is_quantized else dense.to_dense()
        if dense.is_floating_point() and dense.element_size() < 4:
            dense = dense.float()  # numpy lacks bfloat16
        return dense.numpy(force=True)
    except (RuntimeError, ValueError):  # a meta, traced or uninitialised tensor has no values
        return str(tensor.dtype)


def _components(value: Any, weights: bool) -> list[Any]:
    """Return the values that an object's hash is made from. Library code counts by its name."""
    if isinstance(value, Mapping):
        return [item for pair in value.items() for item in pair]
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, CodeType):
        return _instructions(value)
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, BuiltinFunctionType):
        return [value.__module__, value.__qualname__]
    if isinstance(value, FunctionType | type):
        if libraries.is_library(value.__module__ or ""):
            return [value.__module__, value.__qualname__]
        return (
            _function_components(value)
            if isinstance(value, FunctionType)
            else _class_components(value)
        )
    if isinstance(value, ModuleType):
        if libraries.is_library(value.__name__):
            return [value.__name__]
        return [{name: member for name, member in vars(value).items() if not name.startswith("__")}]
    if _is_torch_type(value, "Module"):
        return _module_components(value, weights)
    return [type(value), _state(value)]


def _instructions(code: CodeType) -> list[Any]:
    """Return the parts of compiled code that decide what the code does.

    Only the constants that an instruction loads count, so a docstring does not.
    """
    steps = []
    for step in dis.get_instructions(code):
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        steps.append((step.opname, argument))
    return [code.co_varnames, code.co_exceptiontable, *steps]


def _module_components(module: Any, weights: bool) -> list[Any]:
    """Return a torch module's class, attributes, unsaved buffers, submodules, hooks and weights."""
    if _is_torch_type(module, "OptimizedModule"):  # `torch.compile` has wrapped the module
        return [module._orig_mod]
    bookkeeping = vars(sys.modules["torch"].nn.Module())  # the attributes that every module has
    members = vars(module)
    attributes = {name: value for name, value in members.items() if name not in bookkeeping}
    if _is_torch_type(module, "ScriptModule"):  # private attributes belong to TorchScript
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


def _state(value: Any) -> Any:
    """Return the function that an object wraps, or else what a copy would be made from."""
    attributes = getattr(value, "__dict__", None) or {}
    if "__wrapped__" in attributes:
        return attributes["__wrapped__"]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a file, a lock or a connection cannot be copied
        return None if libraries.is_library(type(value).__module__) else attributes
    if isinstance(reduced, str):
        return reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _function_components(function: FunctionType) -> list[Any]:
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, vars(function), _read_by(function)]


def _class_components(cls: type) -> list[Any]:
    """Return a class's name, bases and members, without the members that are generated for it."""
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
    """Return the globals, closure variables and imports that a function reads, by name.

    A variable that the function also changes, such as a log, is left out.
    """
    scope = _scope_of(function)
    steps = list(_nested_instructions(function.__code__))
    read = {}
    changed = set()
    for index, step in enumerate(steps):
        if step.opname in _LOADS and step.argval in scope:
            name, value, next_step = _follow_attributes(steps, index, scope)
            read[name] = value
            if isinstance(value, list | set | dict) and next_step.argval in _GROWING_METHODS:
                changed.add(name)
        elif step.opname == "STORE_GLOBAL":
            changed.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, names = (earlier.argval for earlier in steps[index - 2 : index])
            read[f"import {step.argval} {names}"] = _imported(step.argval, scope, names, level)
    return {name: value for name, value in read.items() if name not in changed}


def _scope_of(function: FunctionType) -> dict[str, Any]:
    """Return the globals and the closure variables that a function can see."""
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is not assigned yet
            scope[name] = cell.cell_contents
    return scope


def _follow_attributes(
    steps: list[dis.Instruction], index: int, scope: dict[str, Any]
) -> tuple[str, Any, dis.Instruction]:
    """Follow the load at `index` into the user's modules, as in `helpers.config.RATE`.

    Returns:
        The dotted name that is read, its value, and the instruction that comes next.
    """
    name = steps[index].argval
    value = scope[name]
    index += 1
    while _is_attribute_of_users_module(value, steps[index]):
        attribute = steps[index].argval
        name = f"{name}.{attribute}"
        value = vars(value)[attribute]
        index += 1
    return name, value, steps[index]


def _nested_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of some code, and of the functions and classes that it defines."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _nested_instructions(inner)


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
    except Exception:  # the function will report the error if it ever runs this import
        return None
    return [getattr(module, member, None) for member in names] if names else module


def _is_torch_type(value: Any, name: str) -> bool:
    """Return whether a value is an instance of torch's class `name`, without importing torch."""
    bases = type(value).__mro__
    return any(base.__name__ == name and base.__module__.startswith("torch") for base in bases)
