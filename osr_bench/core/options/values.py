"""The types of options, which accept values in the forms in which people write them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

MAX_RUNS = 100_000
MAX_SEED = 2**31 - 1


def listed(value: Any) -> Any:
    """Return the distinct names in a list, or in text with commas between its items.

    A class stands for its reference. A value of any other type is returned for pydantic to judge.
    """
    items = [value] if isinstance(value, str | Path | int | type) else value
    if not isinstance(items, list | tuple):
        return value
    from osr_bench.core import registry  # this imports NumPy, which reading a record must not do

    names: list[str] = []
    for item in items:
        text = registry.reference_to(item) if isinstance(item, type) else str(item)
        names += [name.strip() for name in _split_at_commas(text)]
    return list(dict.fromkeys(name for name in names if name))


def _split_at_commas(text: str) -> list[str]:
    """Split text at its commas, unless the text is a path that exists."""
    if "," in text and os.path.exists(text):  # noqa: PTH110
        return [text]
    return text.split(",")


def as_texts(value: Any) -> Any:
    """Return the items as texts. They are not split at commas, which a class's name may hold."""
    items = [value] if isinstance(value, str | Path | int) else value
    return list(map(str, items)) if isinstance(items, list | tuple | range) else value


def _seeds(value: Any) -> Any:
    """Return the distinct seeds in a value such as 3, "0-4" or "0,2,5"."""
    items = listed(list(value) if isinstance(value, range) else value)
    if not isinstance(items, Iterable):
        items = [items]  # a value such as 1.5 is refused below
    seeds: list[int] = []
    for item in items:
        match = re.fullmatch(r"(\d{1,10})(?:\s*(?:-|–|\.\.)\s*(\d{1,10}))?", str(item))
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError("write seeds as 3, as 0-4 or as 0,2,5")
        first, last = int(match[1]), int(match[2] or match[1])
        if len(seeds) + last - first >= MAX_RUNS or last > MAX_SEED:
            raise ValueError(f"at most {MAX_RUNS:,} seeds, none above {MAX_SEED}")
        seeds += range(first, last + 1)
    return list(dict.fromkeys(seeds))


def _shares(value: Any) -> Any:
    """Return the distinct shares in a value such as 0.25, "25%" or "0.25,0.5", in rising order."""
    items = listed(str(value) if isinstance(value, float) else value)
    shares = set()
    for item in items if isinstance(items, list) else [""]:
        match = re.fullmatch(r"(0?\.\d{1,6})|(\d{1,2}(?:\.\d{1,4})?)\s*%", item)
        if not match or not float(match[1] or match[2]):
            raise ValueError("write shares between 0 and 1 as 0.25, as 25% or as 0.25,0.5")
        shares.add(float(match[1] or f"{match[2]}e-2"))
    return sorted(shares)


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Seeds = Annotated[tuple[int, ...], BeforeValidator(_seeds)]
Shares = Annotated[tuple[float, ...], BeforeValidator(_shares)]
