"""Write and read what a cache entry holds of a part: its rows of samples, classes and doubts."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from osr_bench.data.spec import Rescaled
from osr_bench.data.user import pixels, scaling
from osr_bench.data.user.collection import Collection
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter


def cached_samples(root: Path, key: str) -> CacheEntry:
    """Open an entry of samples that was found or made a moment ago."""
    entry = CacheEntry.find(cache.data_manifest(root, key))
    if entry is None:
        raise UsageError("The cache was cleaned while the data was being read. Run again.")
    return entry


def view(entries: Sequence[CacheEntry], rows: Array, rescaled: Rescaled, kind: SampleKind) -> Rows:
    """Return some rows of the samples in `entries`, which are numbered one entry after another."""
    samples = Rows.joined([pixels.rows_of(entry) for entry in entries])
    return scaling.view(samples, rescaled, kind).take(rows)


def add_classes(writer: EntryWriter, part: str, labels: Sequence[str]) -> None:
    """Store the classes of an unknown set's samples, if every sample has a class."""
    if labels and all(labels):
        classes = sorted(set(labels))
        writer.add_texts(f"classes/{part}", classes)
        writer.add(f"indices/{part}", [indices_among(labels, classes)])


def with_classes(part: Part, entry: CacheEntry, name: str) -> Part:
    """Return a part with the classes that `add_classes` stored for it, if it stored any."""
    if f"classes/{name}" not in entry:
        return part
    return part.named(entry.texts(f"classes/{name}"), entry[f"indices/{name}"])


def indices_among(labels: Iterable[str], classes: Sequence[str]) -> Array:
    """Return the index of each label among `classes`, or −1 for a label that is not there."""
    indices = {name: index for index, name in enumerate(classes)}
    return np.fromiter((indices.get(label, -1) for label in labels), "<i8")


def without_folders(doubts: Iterable[str], collections: Sequence[Collection]) -> list[str]:
    """Return each doubt once, without the folders that lead to the collections' sources.

    Records hold the doubts, and a record may be shared.
    """
    shortened = list(dict.fromkeys(doubts))
    folders = {str(Path(collection.source).parent) for collection in collections} - {".", "/"}
    for folder in sorted(folders, reverse=True):  # A folder comes before the folders above it.
        prefix = str(Path(folder, "x")).removesuffix("x")  # It ends in exactly one separator.
        shortened = [doubt.replace(prefix, "") for doubt in shortened]
    return shortened
