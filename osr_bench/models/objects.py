"""Containers, torch modules and scikit-learn estimators as JSON and arrays, without pickle.

A module is kept as its class's name and its attributes. Loading calls no constructor, and makes
nothing but modules, so a file cannot name a function to run.
"""

import sys
from collections import OrderedDict
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.core.user_code import namespaces
from osr_bench.dataset import Array

_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "size": torch.Size}
_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered": OrderedDict}
_KINDS = {kind: name for name, kind in (_SEQUENCES | _MAPPINGS).items()}
_LIBRARIES = "torch", "torchvision", "timm", "osr_bench"  # a stored module may import these
_SCIENTIFIC = "sklearn", "scipy", "numpy"
_ACTIVATIONS = {name: getattr(F, name) for name in ("relu", "gelu", "silu", "elu", "leaky_relu")}
_BARE = vars(nn.Module())  # attributes that need not be stored while they are as here


class Unstorable(Exception):
    """Its message is a sentence that says why."""


def numeric(array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise Unstorable(f"It holds an array of {array.dtype}.")
    return array


class Packer:
    """`owner` is the method's class. Its file has another module name wherever it is copied."""

    def __init__(self, owner: type) -> None:
        self.owner, self.arrays = owner, list[Array]()
        self._seen: dict[int, tuple[int, object]] = {}  # modules and parameters that are shared

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return {"array": self._kept(np.asarray(value)), "scalar": isinstance(value, np.generic)}
        if value is None or isinstance(value, str | int | float):
            return value
        if kind := _KINDS.get(type(value)):
            items = value.items() if kind in _MAPPINGS else ([item] for item in value)
            return {"kind": kind, "items": [list(map(self.pack, item)) for item in items]}
        if isinstance(value, Tensor | nn.Module):
            if id(value) in self._seen:
                return {"same": self._seen[id(value)][0]}
            self._seen[id(value)] = (number := len(self._seen)), value
            return {"number": number} | (
                self._tensor(value) if isinstance(value, Tensor) else self._module(value)
            )
        if isinstance(value, torch.dtype):
            return {"dtype": str(value).removeprefix("torch.")}
        if isinstance(value, torch.device):
            return {"device": True}
        if name := next((name for name, f in _ACTIVATIONS.items() if f is value), None):
            return {"activation": name}
        if any(base.__module__.startswith("sklearn.") for base in type(value).__mro__):
            return {"skops": self._kept(np.frombuffer(_estimator_file(value), np.uint8))}
        raise Unstorable(f"It is, or holds, a {type(value).__name__}.")

    def _kept(self, array: Array) -> int:
        self.arrays.append(numeric(array))
        return len(self.arrays) - 1

    def _tensor(self, value: Tensor) -> dict[str, Any]:
        plain = value.float() if value.dtype == torch.bfloat16 else value
        return {
            "tensor": self._kept(plain.numpy(force=True)),
            "of": self.pack(value.dtype),
            "parameter": isinstance(value, nn.Parameter),
            "learnt": value.requires_grad and value.is_leaf,
        }

    def _module(self, module: nn.Module) -> dict[str, Any]:
        cls = type(module)
        home = (
            "" if cls.__module__ == self.owner.__module__ else namespaces.plain_name(cls.__module__)
        )
        if _module_class(self.owner, home, cls.__qualname__) is not cls:
            raise Unstorable(f"Its class {cls.__name__} was defined again after it was made.")
        attributes = {
            name: value
            for name, value in vars(module).items()
            if name not in _BARE or value != _BARE[name]
        }
        return {"module": [home, cls.__qualname__], "attributes": self.pack(attributes)}


class Unpacker:
    """Tensors and modules come back on `device`."""

    def __init__(self, owner: type, arrays: Sequence[Array], device: str) -> None:
        self.owner, self.arrays, self.device = owner, arrays, device
        self._made: dict[int, object] = {}

    def unpack(self, tree: Any) -> Any:
        match tree:
            case {"array": index, "scalar": scalar}:
                return self.arrays[index][()] if scalar else self.arrays[index]
            case {"kind": kind, "items": items} if kind in _MAPPINGS:
                return _MAPPINGS[kind](map(self.unpack, pair) for pair in items)
            case {"kind": kind, "items": items}:
                return _SEQUENCES[kind]([self.unpack(item) for (item,) in items])
            case {"same": number}:
                return self._made[number]
            case {"tensor": index, "number": number}:
                value = torch.from_numpy(self.arrays[index]).to(
                    self.device, self.unpack(tree["of"])
                )
                made = nn.Parameter(value, tree["learnt"]) if tree["parameter"] else value
                return self._made.setdefault(number, made)
            case {"module": [home, name], "number": number}:
                module = self._made[number] = object.__new__(_module_class(self.owner, home, name))
                nn.Module.__init__(module)
                vars(module).update(self.unpack(tree["attributes"]))
                return module
            case {"dtype": name} if isinstance(dtype := getattr(torch, name, None), torch.dtype):
                return dtype
            case {"device": _}:
                return torch.device(self.device)
            case {"activation": name}:
                return _ACTIVATIONS[name]
            case {"skops": index}:
                content = self.arrays[index].tobytes()
                return _skops().loads(content, trusted=_trusted(content))
            case dict():
                raise Unstorable("It holds an object that this release does not know.")
        return tree


def _module_class(owner: type, home: str, name: str) -> type[nn.Module]:
    """Nothing is imported for a file's sake but torch's libraries and the method's own package."""
    home, own = home or owner.__module__, owner.__module__.partition(".")[0]
    found: Any = namespaces.loaded_module(home, sys.modules.get(owner.__module__))
    if found is None:
        if home.partition(".")[0] not in (*_LIBRARIES, own) or "__" in home:
            raise Unstorable(
                f"Its class {name} is in {home}. Import that at the top of the method's file."
            )
        found = import_module(home)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise Unstorable(f"Its class {name} must be a torch module at the top level of a file.")
    return found


def _skops() -> ModuleType:
    try:
        return import_module("skops.io")
    except ImportError:
        raise Unstorable(
            "A scikit-learn estimator needs `pip install 'osr-bench[sklearn]'`, which brings skops."
        ) from None


def _estimator_file(estimator: object) -> bytes:
    try:
        content: bytes = _skops().dumps(estimator)
    except TypeError as error:
        raise Unstorable(f"skops refuses its estimator ({error}).") from None
    _trusted(content)
    return content


def _trusted(content: bytes) -> list[str]:
    """What skops does not vouch for itself passes only if it is a class of scikit-learn's stack."""
    names: list[str] = _skops().get_untrusted_types(data=content)
    for name in names:
        home, _, last = name.rpartition(".")
        known = home.partition(".")[0] in _SCIENTIFIC and "__" not in home
        found = getattr(import_module(home), last, None) if known else None
        if not isinstance(found, type) or found.__module__.partition(".")[0] not in _SCIENTIFIC:
            raise Unstorable(f"Its estimator holds {name}, which is no class of scikit-learn.")
    return names
