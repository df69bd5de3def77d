"""A user's files as a further unknown set of an installed data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.image_files import Decoding
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.data.user import checks, part_rows, pixels
from osr_bench.data.user.collection import Collection, form_of
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import sources
from osr_bench.dataset import Known, Lazy, Part
from osr_bench.errors import UsageError
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter


def unknown_set(
    name: str, path: str, known: Known, request: DataRequest, store: DataStore
) -> tuple[Part, Sequence[str]]:
    """Read as the known samples are. With it come the doubts about it."""
    root, skip, allowed = store.cache, request.skip_unreadable, request.allow_duplicates
    stamp = sources.stamp(path, Hints())
    # Files are compared by their bytes. A benchmark's training images need not be here.
    compared = [known.test, known.validation or known.train]

    def fill(writer: EntryWriter) -> dict[str, Any]:
        found = sources.SourceReader(root, Hints(), offline=store.offline).read(
            path, stamp, known.features
        )
        checks.check_apart(known.classes, name, found)
        stock, words, family = _stocked(found, known, root, skip)
        rows = part_rows.view([stock], np.arange(len(found.names)), ())
        names = rows.names()
        theirs = np.concatenate([part.rows().names() for part in compared])
        if len(leaked := np.flatnonzero(np.isin(names, theirs))):
            example = f"such as {found.names[leaked[0]]}"
            remedy = known.kind.is_image and not allowed and "Remove them."
            found.doubts.append(checks.also_known(name, len(leaked), len(rows), example, remedy))
        writer.add("rows", [order := np.argsort(names, kind="stable")])
        part_rows.add_classes(writer, "set", [found.labels[row] for row in order])
        return {
            "label": f"the unknown set {name}",
            "needs": [stock.key],
            "digest": rows.take(order).digest(),
            "family": family,
            "preprocessing": words,
            "doubts": part_rows.without_places(found.doubts, [found]),
        }

    entry = CacheEntry.of_data(
        root, [name, stamp, skip, allowed, [part.digest for part in compared]], fill
    )
    notes, rows = entry.notes, entry["rows"]
    load = Lazy(lambda: part_rows.view(list(entry.needs.values()), rows, ()))
    part = Part(notes["digest"], len(rows), load, notes["preprocessing"], notes["family"])
    return part_rows.with_classes(part, entry, "set"), notes["doubts"]


def _stocked(
    found: Collection, known: Known, root: Path, skip: bool
) -> tuple[CacheEntry, str, str | None]:
    """With what was done to the samples, and for a benchmark a digest that no size changes."""
    if found.vectors is not None and found.vectors.sample_shape == known.shape:
        return part_rows.in_cache(root, str(found.cache_key)), "none", None
    if found.vectors is not None or not known.kind.is_image:
        raise UsageError(
            f"{found.source} holds {found.form}, but the known samples are {known.kind.name} "
            f"({form_of(known.test.rows())})."
        )
    (source,) = pixels.readable(root, [found], skip=skip)
    pixels.check_depth(source, None)
    decoding = Decoding(shape=known.shape, fit=known.fit, plain=bool(known.fit))
    stream = bool(known.test.rows().name) or pixels.is_large([source], decoding)
    family = digest_of(np.sort(source.facts["hash"]).tobytes().hex()) if known.fit else None
    return pixels.stock(root, source, decoding, stream=stream), str(decoding), family
