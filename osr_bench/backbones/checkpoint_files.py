"""Read the tensors of a checkpoint. None of its other objects is ever made."""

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

MAX_DEPTH = 4  # of dicts within dicts


class _Blank:
    """Takes the place of any object, such as a trainer's options, and does nothing."""

    def __init__(self, *ignored: Any) -> None: ...

    def __setstate__(self, ignored: Any) -> None: ...


class _BlankDict:
    """Torch's restricted reader fills plain dicts alone."""

    def __new__(cls, *ignored: Any) -> Any:
        return OrderedDict()


def read(path: Path) -> dict[str, dict[str, Tensor]]:
    """Each dict of tensors in the file, by the keys that lead to it, with a dot after each."""
    try:
        content = _content(path)
    except (pickle.UnpicklingError, safetensors.SafetensorError, EOFError, OSError, *_DAMAGE):
        content = None
    if not (found := dict(_states(content, ""))):
        raise UsageError(
            f"{path} is not a state dict of plain tensors, or it is damaged. Pickled models are "
            "never loaded: save `model.state_dict()`."
        )
    return found


_DAMAGE = RuntimeError, ValueError, TypeError, LookupError, AttributeError


def _content(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        return safetensors.torch.load_file(path)
    names = ["argparse.Namespace"]  # files from before torch 1.6 cannot be asked what they hold
    if zipfile.is_zipfile(path):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    blanks: list[Any] = [
        (_BlankDict if re.search(r"([Dd]ict|CfgNode|Munch)$", name) else _Blank, name)
        for name in names
    ]
    with torch.serialization.safe_globals(blanks):
        return torch.load(path, map_location="cpu", weights_only=True)


def _states(content: Any, place: str, depth: int = 0) -> Iterator[tuple[str, dict[str, Tensor]]]:
    if not isinstance(content, Mapping) or depth > MAX_DEPTH:
        return
    if own := {k: t for k, t in content.items() if isinstance(k, str) and isinstance(t, Tensor)}:
        yield place, own
    for key, value in content.items():
        if isinstance(key, str):
            yield from _states(value, f"{place}{key}.", depth + 1)
