"""Feature vectors, which are stored as float32 arrays of the shape (features,)."""

from osr_bench.samples.kind import SampleKind


class Vectors(SampleKind):
    name = "vectors"
