"""Store containers, torch modules and scikit-learn estimators as JSON and arrays, without pickle.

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
_LIBRARIES = "torch", "torchvision", "timm", "osr_bench"  # A stored module may import these.
_SCIENTIFIC = "sklearn", "scipy", "numpy"
_ACTIVATIONS = {name: getattr(F, name) for name in ("relu", "gelu", "silu", "elu", "leaky_relu")}
_MODULE_DEFAULTS = vars(nn.Module())  # An attribute that still has this value is not stored.


class Unstorable(Exception):
    """A value cannot be stored or loaded. The message is a whole sentence that says why."""


def require_numeric(array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise Unstorable(f"It holds an array of {array.dtype}.")
    return array


class Packer:
    """A converter of values into JSON trees, which refer to the arrays that it gathers in `arrays`.

    `owner` is the method's class. The method's file has another module name wherever it is copied,
    so a class from that file is stored without a module name.
    """

    def __init__(self, owner: type) -> None:
        self.owner = owner
        self.arrays: list[Array] = []
        # A module or a tensor may be shared, so each gets a number. Holding the object keeps its
        # id from being reused.
        self._numbered: dict[int, tuple[int, object]] = {}

    def pack(self, value: Any) -> Any:
        """Return the JSON tree of a value, and add the value's arrays to `arrays`."""
        if isinstance(value, np.ndarray | np.generic):
            index = self._add_array(np.asarray(value))
            return {"array": index, "scalar": isinstance(value, np.generic)}
        if value is None or isinstance(value, str | int | float):
            return value
        if kind := _KINDS.get(type(value)):
            items = value.items() if kind in _MAPPINGS else ([item] for item in value)
            return {"kind": kind, "items": [list(map(self.pack, item)) for item in items]}
        if isinstance(value, Tensor | nn.Module):
            return self._pack_shareable(value)
        if isinstance(value, torch.dtype):
            return {"dtype": str(value).removeprefix("torch.")}
        if isinstance(value, torch.device):
            return {"device": True}
        for name, function in _ACTIVATIONS.items():
            if function is value:
                return {"activation": name}
        if any(base.__module__.startswith("sklearn.") for base in type(value).__mro__):
            return {"skops": self._add_array(np.frombuffer(_estimator_file(value), np.uint8))}
        raise Unstorable(f"It is, or holds, a {type(value).__name__}.")

    def _add_array(self, array: Array) -> int:
        self.arrays.append(require_numeric(array))
        return len(self.arrays) - 1

    def _pack_shareable(self, value: Tensor | nn.Module) -> dict[str, Any]:
        """Pack a tensor or a module when it first occurs, and refer to its number after that."""
        if id(value) in self._numbered:
            number, _ = self._numbered[id(value)]
            return {"same": number}
        number = len(self._numbered)
        self._numbered[id(value)] = number, value
        tree = self._pack_tensor(value) if isinstance(value, Tensor) else self._pack_module(value)
        return {"number": number} | tree

    def _pack_tensor(self, value: Tensor) -> dict[str, Any]:
        # NumPy has no bfloat16.
        storable = value.float() if value.dtype == torch.bfloat16 else value
        return {
            "tensor": self._add_array(storable.numpy(force=True)),
            "of": self.pack(value.dtype),
            "parameter": isinstance(value, nn.Parameter),
            "learnt": value.requires_grad and value.is_leaf,
        }

    def _pack_module(self, module: nn.Module) -> dict[str, Any]:
        cls = type(module)
        is_in_method_file = cls.__module__ == self.owner.__module__
        home = "" if is_in_method_file else namespaces.plain_name(cls.__module__)
        if _module_class(self.owner, home, cls.__qualname__) is not cls:
            raise Unstorable(f"Its class {cls.__name__} was defined again after it was made.")
        attributes = {
            name: value
            for name, value in vars(module).items()
            if name not in _MODULE_DEFAULTS or value != _MODULE_DEFAULTS[name]
        }
        return {"module": [home, cls.__qualname__], "attributes": self.pack(attributes)}


class Unpacker:
    """A converter of a `Packer`'s trees back into values. Tensors and modules go to `device`."""

    def __init__(self, owner: type, arrays: Sequence[Array], device: str) -> None:
        self.owner, self.arrays, self.device = owner, arrays, device
        self._by_number: dict[int, object] = {}

    def unpack(self, tree: Any) -> Any:
        match tree:
            case {"array": index, "scalar": scalar}:
                return self.arrays[index][()] if scalar else self.arrays[index]
            case {"kind": kind, "items": items} if kind in _MAPPINGS:
                return _MAPPINGS[kind](map(self.unpack, pair) for pair in items)
            case {"kind": kind, "items": items}:
                return _SEQUENCES[kind]([self.unpack(item) for (item,) in items])
            case {"same": number}:
                return self._by_number[number]
            case {"tensor": index, "number": number}:
                tensor = torch.from_numpy(self.arrays[index])
                tensor = tensor.to(self.device, self.unpack(tree["of"]))
                if tree["parameter"]:
                    tensor = nn.Parameter(tensor, requires_grad=tree["learnt"])
                return self._by_number.setdefault(number, tensor)
            case {"module": [home, name], "number": number}:
                module = object.__new__(_module_class(self.owner, home, name))
                self._by_number[number] = module  # The module's attributes may refer back to it.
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
                return _skops().loads(content, trusted=_types_to_trust(content))
            case dict():
                raise Unstorable("It holds an object that this release does not know.")
        return tree


def _module_class(owner: type, home: str, name: str) -> type[nn.Module]:
    """Return the torch module class `name` from the Python module `home`.

    An empty `home` means the method's own file. A stored file can cause no import except of
    `_LIBRARIES` and of the method's own package.
    """
    home = home or owner.__module__
    target: Any = namespaces.loaded_module(home, sys.modules.get(owner.__module__))
    if target is None:
        if _package(home) not in (*_LIBRARIES, _package(owner.__module__)) or "__" in home:
            raise Unstorable(
                f"Its class {name} is in {home}. Import that at the top of the method's file."
            )
        target = import_module(home)
    for part in name.split("."):
        target = getattr(target, part, None)
    if not (isinstance(target, type) and issubclass(target, nn.Module)):
        raise Unstorable(f"Its class {name} must be a torch module at the top level of a file.")
    return target


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]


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
    _types_to_trust(content)  # Refuse now what could not be loaded later.
    return content


def _types_to_trust(content: bytes) -> list[str]:
    """Return the types in an estimator's file that skops does not vouch for itself.

    Raises:
        Unstorable: One of those types is not a class of scikit-learn, SciPy or NumPy.
    """
    names: list[str] = _skops().get_untrusted_types(data=content)
    for name in names:
        home, _, class_name = name.rpartition(".")
        may_import = _package(home) in _SCIENTIFIC and "__" not in home
        cls = getattr(import_module(home), class_name, None) if may_import else None
        if not isinstance(cls, type) or _package(cls.__module__) not in _SCIENTIFIC:
            raise Unstorable(f"Its estimator holds {name}, which is no class of scikit-learn.")
    return names
