"""Cache which samples of a large part are exact copies, since finding out reads every sample."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from osr_bench.dataset import Array, Part
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

LARGE = 10_000  # the least number of samples for which the copies are cached


def with_cached_groups(part: Part, cache_root: Path) -> Part:
    """Return `part` with cached `groups`, which are equal for copies.

    A part that is small, or that has its own groups, is returned as it is.
    """
    if part.groups or part.count < LARGE:
        return part

    def fill(writer: EntryWriter) -> dict[str, Any]:
        writer.add("groups", [part.group_numbers()])
        return {"label": f"the copies among {part.count:,} samples"}

    @cache
    def groups() -> Array:
        return CacheEntry.of_data(cache_root, ["copies", part.digest], fill)["groups"]

    return replace(part, groups=groups)
