"""Read the value of `--class-order` or `--class-names`, in the forms in which users have it."""

import json
import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

from osr_bench.core.options.flags import split_quoted

MAX_BYTES = 10_000_000


def listed(value: Any) -> Any:
    """Return the names of the classes in order.

    `value` is a list, text with commas, a mapping such as `class_to_idx`, or a file that holds any
    of these.
    """
    if _names_a_file(value):
        value = _read(Path(value).expanduser())
    if isinstance(value, Mapping):
        value = _by_index(value)
    items = value
    if isinstance(value, str):
        items = split_quoted(value.strip()) or value.split(",")
    if not isinstance(items, Iterable):
        raise ValueError("give the names of the classes")
    return [name for item in items if (name := str(item).strip())]


def _names_a_file(value: Any) -> bool:
    if isinstance(value, str):  # unlike `Path`, `os.path` accepts text that is too long for a path
        return os.path.isfile(os.path.expanduser(value))  # noqa: PTH111, PTH113
    return isinstance(value, Path)


def _read(path: Path) -> Any:
    """Return the content of a file of classes: its JSON, its lines, or its only line as text."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB")
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            raise ValueError("it is empty")
        if path.suffix.lower() == ".json":
            return json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read the classes in {path}: {error}") from None
    lines = text.strip().splitlines()
    return lines if len(lines) > 1 else text


def _by_index(pairs: Mapping[Any, Any]) -> list[Any]:
    """Return the names in a mapping, in the order of their indices.

    If all the values are whole numbers, they are the indices, as in `class_to_idx`. Otherwise the
    keys are the indices.
    """
    if not all(isinstance(value, Hashable) for value in pairs.values()):
        raise ValueError("give one name for each index")
    if not all(isinstance(value, int) for value in pairs.values()):
        pairs = {name: int(index) for index, name in pairs.items()}
    if sorted(pairs.values()) != list(range(len(pairs))):
        raise ValueError(f"the indices must run from 0 to {len(pairs) - 1}")
    return sorted(pairs, key=pairs.__getitem__)
