"""Bring a user's image files to one shape and range, chosen from the known training images.

A set that fits the memory is decoded once, into the cache. A larger one streams from its files.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core import progress
from osr_bench.data import survey
from osr_bench.data.image_files import Decoding, ImageFiles, streamed
from osr_bench.data.user.collection import Collection
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, some
from osr_bench.samples import rows
from osr_bench.samples.crops import Fit
from osr_bench.samples.rows import Rows
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

MAX_DEFAULT_SIDE = 64
NARROW = 65536 // 4  # a range of 16-bit values that would leave fewer than 64 of 8 bits' levels


@dataclass(frozen=True)
class Surveyed:
    images: ImageFiles
    facts: Array  # a row of the survey for each
    of: Collection


def readable(root: Path, collections: Sequence[Collection], *, skip: bool) -> list[Surveyed]:
    """All that cannot be read are named at once; or with `skip`, taken out of their collections."""
    result, messages = [], list[str]()
    for found in collections:
        facts, faults = survey.of(root, found.source, images := found.images, decode=True)
        messages += faults.values()
        if faults and skip:
            if len(faults) == len(facts):
                raise survey.unreadable(list(faults.values()), f"{found.source} has no other.")
            names = some([found.names[at] for at in faults], 50)
            found.doubts.append(f"Skipped {len(faults):,} unreadable images: {names}.")
            found.keep(kept := facts["hash"] != b"")
            images, facts = images.take(kept), facts[kept]
        result.append(Surveyed(images, facts, found))
    if messages and not skip:
        raise survey.unreadable(messages, "Mend or remove them, or add --skip-unreadable.")
    return result


def decoding_for(facts: Array, side: int | None, fit: Fit | None) -> tuple[Decoding, int]:
    """With the images' usual shorter side, if the default size is below it; else 0.

    Small images of one size keep it, even under `fit`: the network enlarges a batch at a time.
    """
    sizes, shrunk_from = np.column_stack([facts["height"], facts["width"]]), 0
    if side:
        size, fit = (side, side), fit.at(side) if fit else None
    elif (sizes == sizes[0]).all() and sizes.min() >= 4 and sizes.max() <= MAX_DEFAULT_SIDE:
        size, fit = tuple(sizes[0].tolist()), None
    else:
        usual = int(np.median(sizes.min(axis=1)))
        side = fit.size if fit else min(max(usual, 4), MAX_DEFAULT_SIDE)
        size, shrunk_from = (side, side), usual * (not fit and usual > side)
    return Decoding(shape=(*size, 3 if facts["colour"].any() else 1), fit=fit), shrunk_from


def narrow_range(facts: Array) -> tuple[int, int] | None:
    """The range that the 16-bit images use, if it is a small one. One in a hundred may leave it."""
    if not len(deep := facts[facts["deep"] > 0]):
        return None
    low = int(np.quantile(deep["low"], 0.01, method="lower"))
    high = max(int(np.quantile(deep["high"], 0.99, method="higher")), low + 1)
    return (low, high) if high - low < NARROW else None


def check_depth(source: Surveyed, window: tuple[int, int] | None) -> None:
    name, used = Path(source.of.source).name, narrow_range(source.facts)
    if window and len(colour := np.flatnonzero(source.facts["deep"] == 3)):
        raise UsageError(
            f"{source.images.name(colour[0])} has 16 bits in each of several channels, and the "
            "images use little of that range. Only the upper 8 bits of such a file can be read: "
            "scale the images to 8 bits."
        )
    if used and not window:
        source.of.doubts.append(
            f"The 16-bit images of {name} use only the values {used[0]} to {used[1]}, and are read "
            "from 0 to 65535 as the training images are, so they have little contrast."
        )


def is_large(sources: Sequence[Surveyed], decoding: Decoding) -> bool:
    count = sum(len(source.images) for source in sources)
    return count * math.prod(decoding.shape) > rows.RESIDENT_BYTES


def stock(root: Path, source: Surveyed, decoding: Decoding, *, stream: bool) -> CacheEntry:
    """The decoded pixels with their hashes; or what `rows_of` needs in order to stream them."""
    images, hashes = source.images, np.ascontiguousarray(source.facts["hash"])
    label = f"the images of {Path(source.of.source).name}, as {decoding}"
    how = decoding.model_dump(mode="json", exclude={"fit": {"flexible"}})

    def listed(writer: EntryWriter) -> dict[str, Any]:
        writer.add("names", [images.names])
        writer.add("hashes", [hashes])
        if images.bounds is not None:
            writer.add("bounds", [images.bounds])
        return {"label": label, "decoding": how, "needs": [source.of.cache_key] * bool(images.pack)}

    def decoded(writer: EntryWriter) -> dict[str, Any]:
        content: list[Array] = []

        def batches() -> Iterator[Array]:
            with progress.track("reading images", len(images)) as advance:
                for batch in streamed(images, decoding, lambda: hashes).batches():
                    content.append(content_of(Rows.of(batch)))
                    advance(len(batch))
                    yield batch

        writer.add("x", batches())
        writer.add("content", content)
        return {"label": label}

    about: list[object] = [hashlib.sha256(hashes.data).hexdigest(), how]
    if stream:
        about += [hashlib.sha256(images.names.tobytes()).hexdigest(), source.of.cache_key]
    return CacheEntry.of_data(root, about, listed if stream else decoded)


def rows_of(entry: CacheEntry) -> Rows:
    """Of a `stock`, or of a collection of vectors."""
    if "x" in entry:
        return entry.rows("x")
    images = ImageFiles(entry["names"])
    for packed in entry.needs.values():
        images = ImageFiles(entry["names"], packed.file("pack"), entry["bounds"])
    decoding = Decoding.model_validate(entry.notes["decoding"])
    return streamed(images, decoding, lambda: entry["hashes"])


def content_of(samples: Rows) -> Array:
    """Equal for equal samples. Their order, and so any split, follows it."""
    return samples.hashes(lambda sample: hashlib.blake2b(sample, digest_size=16).digest())
