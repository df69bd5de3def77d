"""The kinds of sample. Data sets, tasks and rows carry a kind, which all other code consults."""

from osr_bench.samples.images import Images
from osr_bench.samples.kind import SampleKind, Shape
from osr_bench.samples.outputs import GivenOutputs
from osr_bench.samples.table_rows import TableRows
from osr_bench.samples.texts import Texts
from osr_bench.samples.vectors import Vectors

IMAGES, VECTORS, OUTPUTS = Images(), Vectors(), GivenOutputs()
TABLE_ROWS, TEXTS = TableRows(), Texts()
KINDS = {kind.name: kind for kind in (IMAGES, VECTORS, OUTPUTS, TABLE_ROWS, TEXTS)}

BY_SHAPE = SampleKind()  # the default of a `kind` field, which `settled_kind` replaces


def settled_kind(shape: Shape, stated: SampleKind = BY_SHAPE) -> SampleKind:
    """Return the stated kind, or else the kind of plain arrays whose samples have this shape."""
    if stated is not BY_SHAPE:
        return stated
    return {0: TEXTS, 3: IMAGES}.get(len(shape), VECTORS)
