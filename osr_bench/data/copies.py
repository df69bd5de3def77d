"""Keep in the cache which samples of a large part are copies, since finding out reads them all."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from osr_bench.dataset import Array, Part
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.entry import ArrayFolder

LARGE = 10_000  # samples


def remembered(part: Part, cache_root: Path) -> Part:
    """Return `part` with `groups` that are equal for copies, unless it has groups or is small."""
    if part.groups or part.count < LARGE:
        return part

    def fill(arrays: ArrayFolder) -> dict[str, Any]:
        arrays.add("groups", [part.group_numbers()])
        return {"label": f"the copies among {part.count:,} samples"}

    @cache
    def groups() -> Array:
        return CacheEntry.get(cache_root, ["copies", part.digest], fill)["groups"]

    return replace(part, groups=groups)
