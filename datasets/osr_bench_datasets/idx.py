"""Read the four IDX files in which MNIST and its look-alikes are published."""

import gzip
import io
from collections.abc import Mapping

import numpy as np

from osr_bench.dataset import Array, Samples

SHAPE = (28, 28, 1)
MEMBERS = r"(?:train|t10k)-(?:images[-.]idx3|labels[-.]idx1)-ubyte(?:\.gz)?"
_MAX_IDX_BYTES = 50_000_000


def decode(files: Mapping[str, bytes]) -> dict[str, Samples]:
    """Decode the four IDX files, which may be gzipped."""
    names = {name.lower().removesuffix(".gz").replace(".", "-"): name for name in files}

    def read(name: str, header: int) -> Array:
        content = files[names[name]]
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MAX_IDX_BYTES)
        return np.frombuffer(content, np.uint8, offset=header)

    return {
        part: Samples(
            read(f"{prefix}-images-idx3-ubyte", 16).reshape(-1, *SHAPE),
            read(f"{prefix}-labels-idx1-ubyte", 8),
        )
        for part, prefix in (("train", "train"), ("test", "t10k"))
    }
