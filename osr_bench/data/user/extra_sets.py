"""Read a user's files as an extra unknown or shifted set of an installed data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.image_files import Decoding
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.data.user import checks, pixels, stored_parts
from osr_bench.data.user.collection import Collection, form_of
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import sources
from osr_bench.dataset import Array, Known, Lazy, Part
from osr_bench.errors import UsageError
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter


class _CachedSamples(NamedTuple):
    entry: CacheEntry
    preprocessing: str  # It says in words what was done to the samples.
    family: str | None  # Beside a benchmark, this is a digest that no image size changes.


def unknown_set(
    name: str, path: str, known: Known, request: DataRequest, store: DataStore
) -> tuple[Part, Sequence[str]]:
    """Return the files at `path` in the form of the known samples, and the doubts about them."""
    return _read("unknown", name, path, known, request, store)


def shifted_set(
    name: str, path: str, known: Known, request: DataRequest, store: DataStore
) -> tuple[Part, Sequence[str]]:
    """Return what `unknown_set` returns, for files that hold known classes."""
    return _read("shifted", name, path, known, request, store)


def _read(
    role: str, name: str, path: str, known: Known, request: DataRequest, store: DataStore
) -> tuple[Part, Sequence[str]]:
    root = store.cache
    stamp = sources.stamp_of(path, Hints())
    # Files are compared by their bytes. A benchmark's training images need not be on this machine.
    known_parts = [known.test, known.validation or known.train]

    def fill(writer: EntryWriter) -> dict[str, Any]:
        reader = sources.SourceReader(root, Hints(), offline=store.offline)
        collection = reader.like(known).read_extra(role, path, stamp, known.features)
        if role == "unknown":
            checks.check_apart(known.classes, name, collection)
        cached = _cache_like_known(collection, known, root, skip_unreadable=request.skip_unreadable)
        samples = stored_parts.view(
            [cached.entry], np.arange(len(collection.names)), (), known.kind
        )
        hashes = samples.names()
        strict = known.kind.is_image and not request.allow_duplicates
        _check_for_known_samples(
            f"{role} set {name!r}", collection, hashes, known_parts, strict=strict
        )
        order = np.argsort(hashes, kind="stable")
        writer.add("rows", [order])
        stored_parts.add_classes(writer, "set", [collection.labels[row] for row in order])
        return {
            "label": f"the {role} set {name}",
            "needs": [cached.entry.key],
            "digest": samples.take(order).digest(),
            "family": cached.family,
            "preprocessing": cached.preprocessing,
            "doubts": stored_parts.without_folders(collection.doubts, [collection]),
        }

    known_digests = [part.digest for part in known_parts]
    identity = [role, name, stamp, request.skip_unreadable, request.allow_duplicates, known_digests]
    entry = CacheEntry.of_data(root, identity, fill)
    notes = entry.notes
    rows = entry["rows"]
    load = Lazy(lambda: stored_parts.view(list(entry.needs.values()), rows, (), known.kind))
    part = Part(notes["digest"], len(rows), load, notes["preprocessing"], notes["family"])
    return stored_parts.with_classes(part, entry, "set"), notes["doubts"]


def _check_for_known_samples(
    title: str, collection: Collection, hashes: Array, known_parts: Sequence[Part], *, strict: bool
) -> None:
    """Note a doubt if a set repeats known samples. If `strict`, refuse many repeats."""
    known_hashes = np.concatenate([part.rows().names() for part in known_parts])
    leaked = np.flatnonzero(np.isin(hashes, known_hashes))
    if len(leaked):
        example = f"such as {collection.names[leaked[0]]}"
        remedy = "Remove them." if strict else None
        collection.doubts.append(
            checks.also_known(title, len(leaked), len(hashes), example, remedy)
        )


def _cache_like_known(
    collection: Collection, known: Known, root: Path, *, skip_unreadable: bool
) -> _CachedSamples:
    """Bring a collection's samples to the shape of the known samples, in the cache."""
    if collection.has_gaps:
        raise UsageError(
            f"{collection.source} has missing values, and the known samples have none."
        )
    if collection.vectors is not None and collection.vectors.sample_shape == known.shape:
        entry = stored_parts.cached_samples(root, str(collection.cache_key))
        return _CachedSamples(entry, "none", None)
    if collection.vectors is not None or not known.kind.is_image:
        raise UsageError(
            f"{collection.source} holds {collection.form}, but the known samples are "
            f"{known.kind.name} ({form_of(known.test.rows())})."
        )
    (surveyed,) = pixels.survey_files(root, [collection], skip_unreadable=skip_unreadable)
    pixels.check_depth(surveyed, None)
    decoding = Decoding(shape=known.shape, fit=known.fit, plain=bool(known.fit))
    known_samples_stream = bool(known.test.rows().name)
    stream = known_samples_stream or pixels.is_large([surveyed], decoding)
    family = None
    if known.fit:
        family = digest_of(np.sort(surveyed.facts["hash"]).tobytes().hex())
    entry = pixels.cache_images(root, surveyed, decoding, stream=stream)
    return _CachedSamples(entry, str(decoding), family)
