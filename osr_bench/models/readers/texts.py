"""Read new texts. A `str` is always a text, so a service's input can never name a file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import frame_samples, table_files, tables
from osr_bench.data.user.readers.frames import Frame
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.models.readers.base import Piece, SampleReader, all_samples
from osr_bench.results.spec import Spec
from osr_bench.samples import texts

PIECE = 8192  # This many texts are scored at once.


class TextReader(SampleReader):
    """A reader of texts and of files of texts. Each text is its own name."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.column = tables.text_column(self.features)

    def pieces(self, samples: Any) -> Iterator[Piece]:
        for _, x in super().pieces(self._checked(samples)):
            for start in range(0, len(x), PIECE):
                yield x[start : start + PIECE].tolist(), x[start : start + PIECE]

    def _checked(self, samples: Any) -> Any:
        """Refuse a lone `str` that was plainly meant as a file."""
        is_file_name = isinstance(samples, str) and table_files.holds(Path(samples))
        if is_file_name and os.path.isfile(samples):  # noqa: PTH113  # Unlike `Path`, it never raises.
            raise UsageError(
                f"{samples!r} names a file, and a model of texts takes a `str` as a text. Pass "
                "a `Path` to read the file, or a list to label these very words."
            )
        return samples

    def _batches(self, samples: Any) -> Iterator[Piece]:
        if isinstance(samples, Path) and not samples.exists():
            raise UsageError(f"There is no file {samples}. `predict` takes a text with --text.")
        if isinstance(samples, str):
            yield None, np.array([texts.cleaned(samples)], object)
        else:
            yield from super()._batches(samples)

    def _of_path(self, path: Path) -> Iterator[Piece]:
        if not table_files.holds(path):
            raise UsageError(f"{path} is no .txt, CSV, Parquet or JSON Lines file of texts.")
        yield None, all_samples(table_files.read_unlabelled(path, (), Hints(texts=self.column)))

    def _of_object(self, samples: Any) -> Array:
        if isinstance(samples, pd.DataFrame):
            frame = Frame.of(samples, "The data frame", tables.NO_ROLES)
            index = table_files.text_index(frame, self.column)
            return all_samples(frame_samples.read_texts(frame, index, labelled=False))
        items = list(samples) if getattr(samples, "ndim", None) == 1 else [samples]
        if not items or not all(isinstance(item, str) for item in items):
            raise UsageError("The model takes texts: give each as a `str`, with no missing value.")
        return np.array(list(map(texts.cleaned, items)), object)
