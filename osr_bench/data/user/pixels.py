"""Bring a user's image files to one shape and range, chosen from the known training images.

A set that fits the memory is decoded once, into the cache. A larger set streams from its files.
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
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.samples import rows
from osr_bench.samples.crops import Fit
from osr_bench.samples.rows import Rows
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter

MIN_SIDE = 4
MAX_DEFAULT_SIDE = 64
NARROW = 65536 // 4  # A smaller range of 16-bit values would leave fewer than 64 levels in 8 bits.


@dataclass(frozen=True)
class Surveyed:
    """These are a collection's image files, with what the survey found out about them."""

    images: ImageFiles
    facts: Array  # Each image has a row with its hash, its size and its colours.
    collection: Collection


def survey_files(
    root: Path, collections: Sequence[Collection], *, skip_unreadable: bool
) -> list[Surveyed]:
    """Survey each collection's images, and refuse all the unreadable images in one message.

    With `skip_unreadable`, those images are taken out of their collections instead.
    """
    surveys = []
    messages: list[str] = []
    for collection in collections:
        images = collection.images
        facts, faults = survey.survey_files(root, collection.source, images, decode=True)
        messages += faults.values()
        if faults and skip_unreadable:
            if len(faults) == len(facts):
                raise survey.unreadable(list(faults.values()), f"{collection.source} has no other.")
            names = abbreviated_list([collection.names[row] for row in faults], 50)
            collection.doubts.append(f"Skipped {len(faults):,} unreadable images: {names}.")
            readable = facts["hash"] != b""
            collection.keep(readable)
            images, facts = images.take(readable), facts[readable]
        surveys.append(Surveyed(images, facts, collection))
    if messages and not skip_unreadable:
        raise survey.unreadable(messages, "Mend or remove them, or add --skip-unreadable.")
    return surveys


def decoding_for(facts: Array, side: int | None, fit: Fit | None) -> tuple[Decoding, int]:
    """Choose how to decode images, and return that with the side that they are shrunk from.

    That side is the images' median shorter side if the default size is below it, and otherwise 0.
    Small images of one size keep it, even under `fit`: the network enlarges a batch at a time.
    """
    channels = 3 if facts["colour"].any() else 1
    if side:
        return Decoding(shape=(side, side, channels), fit=fit.for_side(side) if fit else None), 0
    sizes = np.column_stack([facts["height"], facts["width"]])
    if (sizes == sizes[0]).all() and sizes.min() >= MIN_SIDE and sizes.max() <= MAX_DEFAULT_SIDE:
        height, width = sizes[0].tolist()
        return Decoding(shape=(height, width, channels), fit=None), 0
    if fit:
        return Decoding(shape=(fit.size, fit.size, channels), fit=fit), 0
    median_side = int(np.median(sizes.min(axis=1)))
    side = min(max(median_side, MIN_SIDE), MAX_DEFAULT_SIDE)
    shrunk_from = median_side if median_side > side else 0
    return Decoding(shape=(side, side, channels), fit=None), shrunk_from


def narrow_range(facts: Array) -> tuple[int, int] | None:
    """Return the range of values that the 16-bit images use, if that range is narrow.

    One image in a hundred may reach beyond the range.
    """
    deep = facts[facts["deep"] > 0]
    if not len(deep):
        return None
    low = int(np.quantile(deep["low"], 0.01, method="lower"))
    high = max(int(np.quantile(deep["high"], 0.99, method="higher")), low + 1)
    return (low, high) if high - low < NARROW else None


def check_depth(surveyed: Surveyed, window: tuple[int, int] | None) -> None:
    """Refuse 16-bit colour images under a `window`, and doubt narrow 16-bit images without one."""
    if window:
        in_colour = np.flatnonzero(surveyed.facts["deep"] == 3)
        if len(in_colour):
            raise UsageError(
                f"{surveyed.images.name(in_colour[0])} has 16 bits in each of several channels, "
                "and the images use little of that range. Only the upper 8 bits of such a file can "
                "be read: scale the images to 8 bits."
            )
    elif used_range := narrow_range(surveyed.facts):
        low, high = used_range
        name = Path(surveyed.collection.source).name
        surveyed.collection.doubts.append(
            f"The 16-bit images of {name} use only the values {low} to {high}, and are read "
            "from 0 to 65535 as the training images are, so they have little contrast."
        )


def is_large(surveys: Sequence[Surveyed], decoding: Decoding) -> bool:
    """Return whether the decoded images would be too large to keep in memory."""
    count = sum(len(surveyed.images) for surveyed in surveys)
    return count * math.prod(decoding.shape) > rows.RESIDENT_BYTES


def cache_images(root: Path, surveyed: Surveyed, decoding: Decoding, *, stream: bool) -> CacheEntry:
    """Return a cache entry from which `rows_of` reads the decoded images.

    The entry holds the pixels and their hashes. With `stream`, it only lists the files to decode.
    """
    images = surveyed.images
    pack_key = surveyed.collection.cache_key
    file_hashes = np.ascontiguousarray(surveyed.facts["hash"])
    label = f"the images of {Path(surveyed.collection.source).name}, as {decoding}"
    decoding_fields = decoding.model_dump(mode="json", exclude={"fit": {"flexible"}})

    def write_listing(writer: EntryWriter) -> dict[str, Any]:
        writer.add("names", [images.names])
        writer.add("hashes", [file_hashes])
        if images.bounds is not None:
            writer.add("bounds", [images.bounds])
        needs = [pack_key] if images.pack else []
        return {"label": label, "decoding": decoding_fields, "needs": needs}

    def write_pixels(writer: EntryWriter) -> dict[str, Any]:
        pixel_hashes: list[Array] = []

        def batches() -> Iterator[Array]:
            with progress.track("reading images", len(images)) as advance:
                for batch in streamed(images, decoding, lambda: file_hashes).batches():
                    pixel_hashes.append(content_hashes(Rows.of(batch)))
                    advance(len(batch))
                    yield batch

        writer.add("x", batches())
        writer.add("content", pixel_hashes)
        return {"label": label}

    identity: list[object] = [hashlib.sha256(file_hashes.data).hexdigest(), decoding_fields]
    if not stream:
        return CacheEntry.of_data(root, identity, write_pixels)
    identity += [hashlib.sha256(images.names.tobytes()).hexdigest(), pack_key]
    return CacheEntry.of_data(root, identity, write_listing)


def rows_of(entry: CacheEntry) -> Rows:
    """Return the samples of an entry that `cache_images` made, or of a collection of vectors."""
    if "x" in entry:
        return entry.rows("x")
    if entry.needs:
        (packed,) = entry.needs.values()
        images = ImageFiles(entry["names"], packed.file("pack"), entry["bounds"])
    else:
        images = ImageFiles(entry["names"])
    decoding = Decoding.model_validate(entry.notes["decoding"])
    return streamed(images, decoding, lambda: entry["hashes"])


def content_hashes(samples: Rows) -> Array:
    """Hash each sample's values. The samples' order, and so any split, follows these hashes."""
    return samples.hashes(lambda sample: hashlib.blake2b(sample, digest_size=16).digest())
