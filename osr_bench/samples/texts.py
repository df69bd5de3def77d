"""Texts, which are stored as arrays of `str` objects. One text has the shape ()."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from osr_bench.samples.kind import SampleKind

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Texts(SampleKind):
    """A text encoder turns these samples into the vectors that networks and methods see."""

    name = "texts"
    dtype = "object"


def as_bytes(batch: NDArray[Any]) -> Iterable[bytes]:
    """Return the bytes of each text of a batch, or of each other sample's values."""
    if batch.dtype.hasobject:
        return map(str.encode, batch)
    content, size = batch.tobytes(), batch[:1].nbytes
    return (content[row * size : (row + 1) * size] for row in range(len(batch)))


def cleaned(text: str) -> str:
    """Return a text without space at its ends, and without half of a surrogate pair."""
    return text.strip().encode(errors="replace").decode()
