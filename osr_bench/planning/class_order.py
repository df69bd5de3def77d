"""Which class each logit of a user's network stands for."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from osr_bench.errors import UsageError, choose

ALPHABETICAL = "alphabetical"  # as torchvision's ImageFolder sorts: 0, 1, 10, 2
MAX_BYTES = 10_000_000


def listed(value: Any) -> Any:
    """Names in order: from a list, text with commas, a `class_to_idx` or a file of one of those."""
    if isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
        value = _read(Path(value).expanduser())
    if isinstance(value, Mapping):
        value = _by_index(value)
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, Iterable):
        raise ValueError("give the names of the classes")
    return [name for item in items if (name := str(item).strip())]


def named(order: Sequence[str], classes: Sequence[str]) -> tuple[str, ...]:
    """`order` in the data's spelling. It is empty if the data has that order already."""
    from osr_bench.data.user.collection import class_name

    if len(order) == 1 and order[0].lower() == ALPHABETICAL:
        order = sorted(classes)
    elif len(order) == 1:
        raise UsageError(
            f"--class-order takes {ALPHABETICAL}, the classes with commas between them, or a file "
            f"of them. There is no file {order[0]}."
        )
    spelt = tuple(choose("known class in --class-order", class_name(n), classes) for n in order)
    counts = Counter(spelt)
    if spelt and (wrong := [name for name in classes if counts[name] != 1]):
        how = "twice" if wrong[0] in spelt else "nowhere"
        raise UsageError(
            f"--class-order must name each known class once, and has {wrong[0]!r} {how}."
        )
    return () if spelt == tuple(classes) else spelt


def _read(path: Path) -> Any:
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
    """Whole numbers among the values are indices, as in `class_to_idx`. Else the keys are."""
    if not all(isinstance(value, int) for value in pairs.values()):
        pairs = {name: int(index) for index, name in pairs.items()}
    if sorted(pairs.values()) != list(range(len(pairs))):
        raise ValueError(f"the indices must run from 0 to {len(pairs) - 1}")
    return sorted(pairs, key=pairs.__getitem__)
