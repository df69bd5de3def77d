"""Make a part from a benchmark's list of image files, which are decoded on demand."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data import survey
from osr_bench.data.image_files import Decoding, ImageFiles, as_bytes, streamed
from osr_bench.dataset import Array, Lazy, Part
from osr_bench.errors import Unavailable
from osr_bench.samples.crops import Fit


def part_of(
    root: Path, files: Sequence[str], y: Array | None, fit: Fit, cache_root: Path, *, hashed: bool
) -> Part:
    """Return the part of some listed images. `Store.images` describes the arguments."""
    images = ImageFiles(as_bytes(f"{root}/{file}" for file in files))
    list_digest = hashlib.sha256(as_bytes(files).tobytes()).hexdigest()

    @cache
    def hashes() -> Array:
        facts, faults = survey.survey_files(
            cache_root, f"{list_digest}/{root}", images, decode=False
        )
        if faults:
            raise Unavailable(
                f"{len(faults):,} of {len(files):,} listed images are missing from {root}. "
                f"{next(iter(faults.values()))}",
                "images are missing",
            )
        return np.ascontiguousarray(facts["hash"])

    decoding = Decoding(shape=(fit.size, fit.size, 3), fit=fit, plain=True)
    rows = streamed(images, decoding, hashes)
    # While any image is absent, the list identifies the part, and none of it can be read.
    is_whole = hashed or all(map(os.path.exists, images.names))
    if not is_whole:
        decode = rows.read

        def read(positions: Array) -> Array:
            hashes()  # this raises the error that says how many images are missing
            return decode(positions)

        rows = replace(rows, read=read)
    family = hashlib.sha256(hashes().data if is_whole else f"absent {list_digest}".encode())
    if y is not None:
        family.update(y.astype("<i8").tobytes())
    digest = digest_of([family.hexdigest(), str(decoding)])
    load = Lazy(lambda: rows, lambda: y)
    return Part(digest, len(files), load, str(decoding), family.hexdigest()[:24])
