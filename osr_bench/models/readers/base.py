"""Define what the readers of all kinds of new samples have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from osr_bench.data.user.collection import Collection
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.results.spec import Spec

PIECE_BYTES = 1 << 26  # Files are scored in pieces of about this size, so that memory is bounded.
Piece = tuple[list[str] | None, Array]  # the samples' names, if they came from files, and values


class SampleReader(ABC):
    """A reader of files, objects and lists of them. Each kind of sample has its own subclass."""

    def __init__(self, spec: Spec) -> None:
        self.shape, self.features = spec.dataset.shape, spec.dataset.features
        self.kind = spec.dataset.sample_kind

    def pieces(self, samples: Any) -> Iterator[Piece]:
        """Yield all the samples in arrays, each with their names if every sample has a name."""
        waiting: list[Piece] = []
        waiting_bytes = 0
        for names, x in self._batches(samples):
            if waiting_bytes >= PIECE_BYTES:
                yield _joined(waiting)
                waiting, waiting_bytes = [], 0
            waiting.append((names, x))
            waiting_bytes += x.nbytes
        if not waiting:
            raise UsageError("There is nothing to label: give at least one file or sample.")
        yield _joined(waiting)

    def _batches(self, samples: Any) -> Iterator[Piece]:
        if isinstance(samples, str | Path):
            if not Path(samples).exists():
                raise UsageError(f"There is no file {samples}.")
            yield from self._of_path(Path(samples))
        elif isinstance(samples, list | tuple) and not _holds_numbers(samples):
            for sample in samples:
                yield from self._batches(sample)
        else:
            yield None, self._of_object(samples)

    @abstractmethod
    def _of_path(self, path: Path) -> Iterator[Piece]: ...

    @abstractmethod
    def _of_object(self, samples: Any) -> Array: ...


def _joined(pieces: list[Piece]) -> Piece:
    names = [name for piece_names, _ in pieces for name in piece_names or ()]
    x = np.concatenate([values for _, values in pieces])
    return (names if len(names) == len(x) else None), x


def _holds_numbers(items: list[Any] | tuple[Any, ...]) -> bool:
    """Return whether nested lists hold numbers, and not files, images or arrays."""
    if not items:
        return False
    first = items[0]
    if isinstance(first, list | tuple):
        return _holds_numbers(first)
    return np.isscalar(first) and not isinstance(first, str)


def all_samples(collection: Collection) -> Array:
    assert collection.vectors is not None
    return collection.vectors.whole()
