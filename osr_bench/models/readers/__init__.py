"""Bring whatever a user wants labelled into the form of the data that a model was fitted on."""

from collections.abc import Callable

from osr_bench.models.readers.base import SampleReader
from osr_bench.models.readers.images import ImageReader
from osr_bench.models.readers.texts import TextReader
from osr_bench.models.readers.vectors import OutputReader, TableRowReader, VectorReader
from osr_bench.results.spec import Spec
from osr_bench.samples import IMAGES, OUTPUTS, TABLE_ROWS, TEXTS, VECTORS
from osr_bench.samples.kind import SampleKind

_READERS: dict[SampleKind, Callable[[Spec], SampleReader]] = {
    IMAGES: ImageReader,
    VECTORS: VectorReader,
    OUTPUTS: OutputReader,
    TABLE_ROWS: TableRowReader,
    TEXTS: TextReader,
}


def reader_for(spec: Spec) -> SampleReader:
    return _READERS[spec.dataset.sample_kind](spec)
