"""Texts, which are stored as arrays of `str` objects. One text has the shape ()."""

from osr_bench.samples.kind import SampleKind


class Texts(SampleKind):
    """A text encoder turns these samples into the vectors that networks and methods see."""

    name = "texts"
    dtype = "object"


def as_bytes(sample: object) -> bytes:
    """Return the bytes that identify a text, or the values of any other sample."""
    return sample.encode() if isinstance(sample, str) else sample.tobytes()  # type: ignore[attr-defined]


def cleaned(text: str) -> str:
    """Return a text without space at its ends, and without half of a surrogate pair."""
    return text.strip().encode(errors="replace").decode()
