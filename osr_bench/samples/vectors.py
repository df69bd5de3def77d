"""Feature vectors, which are stored as float32 arrays of the shape (features,)."""

from osr_bench.samples.kind import SampleKind

LARGEST = (2 - 2**-23) * 2**127  # This is the largest finite number in single precision.


class Vectors(SampleKind):
    name = "vectors"
