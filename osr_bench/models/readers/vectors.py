"""Read new vectors, table rows and given outputs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from osr_bench.data.user import scaling
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import numpy_files, outputs, table_files, tables
from osr_bench.data.user.readers.frames import Frame
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import is_image
from osr_bench.models.readers.base import Piece, SampleReader, all_samples
from osr_bench.results.spec import Spec


class VectorReader(SampleReader):
    """A reader of feature vectors, which rescales them in the way that the model's data was."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.rescaled = spec.dataset.rescaled

    def _of_path(self, path: Path) -> Iterator[Piece]:
        if path.is_dir() or is_image(path.name):
            what = "a folder" if path.is_dir() else "an image"
            raise UsageError(f"{path} is {what}, but the model takes files of {self.kind}.")
        collection = self._collection(path)
        yield collection.names, self._vectors(all_samples(collection), str(path))

    def _collection(self, path: Path) -> Collection:
        if path.suffix.lower() in numpy_files.SUFFIXES:
            return numpy_files.read(path, labelled=False)
        return table_files.read_unlabelled(path, self.features, Hints(), gaps=False)

    def _of_object(self, samples: Any) -> Array:
        return self._of_array(self._columns(samples))

    def _of_array(self, samples: Any) -> Array:
        return self._vectors(np.atleast_2d(numpy_files.as_array(samples, "The array")), "The array")

    def _columns(self, samples: Any) -> Any:
        """Return a data frame's features, found by name as in a CSV file, or `samples` as it is."""
        if isinstance(samples, Mapping):
            samples = frame_of(samples)
        if not (isinstance(samples, pd.DataFrame) and self.features):
            return samples
        frame = samples.rename(columns=lambda name: tables.column_name(str(name).strip()))
        if missing := [name for name in self.features if name not in frame]:
            raise UsageError(f"The data frame has no column {missing[0]!r}.")
        return frame[list(self.features)].to_numpy()

    def _vectors(self, x: Array, name: str) -> Array:
        if x.shape[1:] != self.shape or not len(x):
            raise UsageError(
                f"{name} holds {x.dtype} of shape {x.shape}, but the model takes numbers of shape "
                f"(n, {self.shape[0]})."
            )
        return scaling.rescale(numpy_files.checked_vectors(x, name, np.float64), self.rescaled)


class OutputReader(VectorReader):
    """A reader of the logits and embeddings that a model of given outputs takes."""

    def _collection(self, path: Path) -> Collection:
        return outputs.read(path, self.features)

    def _of_object(self, samples: Any) -> Array:
        if not isinstance(samples, Mapping):
            return self._of_array(samples)
        arrays = {
            str(name).lower(): numpy_files.as_array(values, repr(name))
            for name, values in samples.items()
        }
        return all_samples(outputs.read_arrays(arrays, "The dict", self.features))


class TableRowReader(SampleReader):
    """A reader of raw rows, whose categories and missing values the model then encodes."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.categories = spec.dataset.categories

    def _batches(self, samples: Any) -> Iterator[Piece]:
        is_list = isinstance(samples, list | tuple) and len(samples) > 0
        if is_list and (isinstance(samples[0], Mapping | list | tuple) or self._is_row(samples)):
            yield None, self._of_object(samples)
        else:
            yield from super()._batches(samples)

    def _is_row(self, cells: list[Any] | tuple[Any, ...]) -> bool:
        """Return whether a list is one row, and not a list of files."""
        if len(cells) != len(self.features) or not all(c is None or np.isscalar(c) for c in cells):
            return False
        return not all(isinstance(cell, str) and table_files.holds(Path(cell)) for cell in cells)

    def _of_path(self, path: Path) -> Iterator[Piece]:
        if not table_files.holds(path):
            raise UsageError(f"{path} is no CSV, Parquet or JSON Lines file, as the model needs.")
        hints = Hints(categories=self.categories)
        collection = table_files.read_unlabelled(path, self.features, hints)
        yield collection.names, all_samples(collection)

    def _of_object(self, samples: Any) -> Array:
        frame = Frame.of(self._data_frame(samples), "The table", tables.NO_ROLES)
        return all_samples(table_files.of_frame(frame, self.features, self.categories, gaps=True))

    def _data_frame(self, samples: Any) -> pd.DataFrame:
        """Return rows as a data frame. Rows without names have the features in their order."""
        if isinstance(samples, pd.DataFrame):
            return samples
        if isinstance(samples, Mapping | pd.Series):
            return frame_of(dict(samples))
        if isinstance(samples, list | tuple) and isinstance(samples[0], Mapping):
            return pd.DataFrame(list(samples), dtype=object)
        cells = np.atleast_2d(np.asarray(samples, object))
        if cells.shape[1:] != self.shape:
            raise UsageError(
                f"The rows have shape {cells.shape}, but the model takes {self.shape[0]} columns."
            )
        return pd.DataFrame(cells, columns=list(self.features))


def frame_of(named: Mapping[Any, Any]) -> pd.DataFrame:
    """Return a dict of one row's cells, or of whole columns, as a data frame."""
    is_one_row = all(value is None or np.isscalar(value) for value in named.values())
    try:
        return pd.DataFrame([named] if is_one_row else dict(named))
    except ValueError as error:
        raise UsageError(f"The dict is no table: {error}") from None
