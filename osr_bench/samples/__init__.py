"""The kinds of sample. Data sets, tasks and rows carry a kind, which all other code consults."""

from osr_bench.samples.images import Images
from osr_bench.samples.kind import SampleKind, Shape
from osr_bench.samples.outputs import GivenOutputs
from osr_bench.samples.vectors import Vectors

IMAGES, VECTORS, OUTPUTS = Images(), Vectors(), GivenOutputs()
KINDS = {kind.name: kind for kind in (IMAGES, VECTORS, OUTPUTS)}

BY_SHAPE = SampleKind()  # the default of a `kind` field, which `settled_kind` replaces


def settled_kind(shape: Shape, stated: SampleKind = BY_SHAPE) -> SampleKind:
    """Return the stated kind, or else the kind of plain arrays whose samples have this shape."""
    if stated is not BY_SHAPE:
        return stated
    return IMAGES if len(shape) == 3 else VECTORS
