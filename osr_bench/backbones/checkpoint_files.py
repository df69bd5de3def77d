"""Read the tensors of a checkpoint, without creating any of its other objects."""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from osr_bench.errors import UsageError

MAX_DEPTH = 4  # Tensors are sought this deep in dicts within dicts.
_READ_ERRORS = (
    pickle.UnpicklingError,
    safetensors.SafetensorError,
    EOFError,
    OSError,
    # A damaged file can raise any of the following errors.
    RuntimeError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
)


class _Blank:
    """A blank takes the place of any object, such as a trainer's options, and does nothing."""

    def __init__(self, *ignored: Any) -> None: ...

    def __setstate__(self, ignored: Any) -> None: ...


class _BlankDict:
    """This class stands in for dict-like classes, as torch's safe reader fills only plain dicts."""

    def __new__(cls, *ignored: Any) -> Any:
        return OrderedDict()


def read(path: Path) -> dict[str, dict[str, Tensor]]:
    """Return each dict of tensors in the file, by its location.

    A location joins the keys that lead to the dict, with a dot after each key.
    """
    try:
        content = _content(path)
    except _READ_ERRORS:
        content = None
    if not (states := dict(_states(content, ""))):
        raise UsageError(
            f"{path} is not a state dict of plain tensors, or it is damaged. Pickled models are "
            "never loaded: save `model.state_dict()`."
        )
    return states


def _content(path: Path) -> Any:
    """Load a file, with a blank in place of each object that torch does not know to be safe."""
    if path.suffix.lower() == ".safetensors":
        return safetensors.torch.load_file(path)
    if zipfile.is_zipfile(path):
        class_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    else:
        class_names = [
            "argparse.Namespace"
        ]  # A file from before torch 1.6 cannot list its classes.
    blanks: list[Any] = [
        (_BlankDict if re.search(r"([Dd]ict|CfgNode|Munch)$", name) else _Blank, name)
        for name in class_names
    ]
    with torch.serialization.safe_globals(blanks):
        return torch.load(path, map_location="cpu", weights_only=True)


def _states(content: Any, location: str, depth: int = 0) -> Iterator[tuple[str, dict[str, Tensor]]]:
    if not isinstance(content, Mapping) or depth > MAX_DEPTH:
        return
    if tensors := {
        k: t for k, t in content.items() if isinstance(k, str) and isinstance(t, Tensor)
    }:
        yield location, tensors
    for key, value in content.items():
        if isinstance(key, str):
            yield from _states(value, f"{location}{key}.", depth + 1)
