"""Turn a fitted detector into plain containers that the harness can store, and back."""

import sys
from collections.abc import Callable
from typing import Any

from torch.nn import ParameterDict

_CLASS = "pytorch-ood class"


def flattened(value: Any) -> Any:
    """Return `value` with each of the library's objects as a dict of its data attributes."""
    cls = type(value)
    if not _is_library_class(cls):
        return _map_items(flattened, value)
    attributes = {
        name: flattened(attribute)
        for name, attribute in vars(value).items()
        if not _is_code(attribute)
    }
    return {_CLASS: (cls.__module__, cls.__name__), **attributes}


def restored(value: Any, unfitted: Any = None) -> Any:
    """Undo `flattened`.

    If `unfitted` is given, the attributes are set on that object. It is the same object before
    fitting, and so has the code that `flattened` left out.
    """
    if not isinstance(value, dict) or _CLASS not in value:
        return _map_items(restored, value)
    if unfitted is None:
        module, name = value[_CLASS]
        cls: Any = getattr(sys.modules.get(module), name, None)
        if not _is_library_class(cls):
            raise ValueError(f"pytorch-ood has no class {name}.")
        unfitted = object.__new__(cls)
    for name in value.keys() - {_CLASS}:
        vars(unfitted)[name] = restored(value[name], vars(unfitted).get(name))
    return unfitted


def _is_code(value: Any) -> bool:
    """Return whether a value is a function, or a part of the backbone."""
    if isinstance(value, list):
        return any(map(_is_code, value))
    if _is_library_class(type(value)) or isinstance(value, ParameterDict):
        return False
    return callable(value)


def _is_library_class(cls: object) -> bool:
    return isinstance(cls, type) and cls.__module__.startswith("pytorch_ood.")


def _map_items(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert the items of a dict, a list or a tuple. Return any other value as it is."""
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    return value
