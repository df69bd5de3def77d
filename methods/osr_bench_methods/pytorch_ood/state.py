"""A fitted detector's attributes as containers, which the harness can store."""

import sys
from collections.abc import Callable
from typing import Any

from torch.nn import ParameterDict

_CLASS = "pytorch-ood class"


def flattened(value: Any) -> Any:
    """Each of the library's own objects becomes a dict."""
    if _is_theirs(cls := type(value)):
        kept = {name: flattened(one) for name, one in vars(value).items() if not _is_code(one)}
        return {_CLASS: (cls.__module__, cls.__name__), **kept}
    return _each(flattened, value)


def restored(value: Any, onto: Any = None) -> Any:
    """`onto` is the same object unfitted. It has the code that was left out."""
    if not isinstance(value, dict) or _CLASS not in value:
        return _each(restored, value)
    if onto is None:
        module, name = value[_CLASS]
        cls: Any = getattr(sys.modules.get(module), name, None)
        if not _is_theirs(cls):
            raise ValueError(f"pytorch-ood has no class {name}.")
        onto = object.__new__(cls)
    for name in value.keys() - {_CLASS}:
        vars(onto)[name] = restored(value[name], vars(onto).get(name))
    return onto


def _is_code(value: Any) -> bool:
    """Functions, and the parts of the backbone that the detector was given."""
    if isinstance(value, list):
        return any(map(_is_code, value))
    return callable(value) and not (_is_theirs(type(value)) or isinstance(value, ParameterDict))


def _is_theirs(cls: object) -> bool:
    return isinstance(cls, type) and cls.__module__.startswith("pytorch_ood.")


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: change(one) for key, one in value.items()}
    return type(value)(map(change, value)) if type(value) in (list, tuple) else value
