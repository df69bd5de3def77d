"""Keep in the cache which samples of a large part are copies, since finding out reads them all."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from osr_bench.dataset import Array, Part
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

LARGE = 10_000  # samples


def remembered(part: Part, cache_root: Path) -> Part:
    """Return `part` with `groups` that are equal for copies, unless it has groups or is small."""
    if part.groups or part.count < LARGE:
        return part

    def fill(writer: EntryWriter) -> dict[str, Any]:
        writer.add("groups", [part.group_numbers()])
        return {"label": f"the copies among {part.count:,} samples"}

    @cache
    def groups() -> Array:
        return CacheEntry.of_data(cache_root, ["copies", part.digest], fill)["groups"]

    return replace(part, groups=groups)
