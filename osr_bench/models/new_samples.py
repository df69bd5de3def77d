"""Bring whatever a user wants labelled into the form of the data that a model was fitted on."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from osr_bench.data import archives
from osr_bench.data.image_files import Decoding
from osr_bench.data.user import scaling
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.readers import numpy_files, outputs, tables, vectors
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import image_batch, is_image, to_rgb
from osr_bench.recipe import Scaling, fields_of
from osr_bench.results.spec import Spec
from osr_bench.samples import IMAGES, OUTPUTS, VECTORS
from osr_bench.samples.crops import Fit
from osr_bench.samples.kind import SampleKind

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


class ImageReader(SampleReader):
    """A reader that decodes and scales images in the way that the model's data was read."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        data, recipe = spec.dataset, spec.first_recipe
        fit = data.fit
        if not fit and recipe.interpolation and self.shape[:2] == (recipe.input_size,) * 2:
            fit = Fit(size=self.shape[0], **recipe.model_dump(include=fields_of(Scaling)))
        self.decoding = Decoding(
            shape=self.shape, fit=fit, window=data.window, plain=bool(data.fit)
        )

    def _of_path(self, path: Path) -> Iterator[Piece]:
        if not path.is_dir():
            yield self._of_file(path)
            return
        files = [file for file in archives.walk(path) if is_image(file.name)]
        if not files:
            raise UsageError(f"The folder {path} holds no images, and the model takes images.")
        yield from map(self._of_file, files)

    def _of_file(self, path: Path) -> Piece:
        return [str(path)], self.decoding(path, str(path))[None]

    def _of_object(self, samples: Any) -> Array:
        if isinstance(samples, Image.Image):
            return self._fitted(self._in_rgb(samples))
        return self._of_array(numpy_files.as_array(samples, "The array"))

    def _of_array(self, x: Array) -> Array:
        if self._is_single_image(x):
            x = x[None]
        is_ready = x.dtype == np.uint8 and x.shape[1:] == self.shape and len(x) > 0
        if not is_ready:
            x = image_batch(x, "The array")
        if x.shape[1:] == self.shape:
            return x
        if x.shape[3] == 1:
            x = x[..., 0]  # PIL takes a grey image without its axis of channels.
        return np.concatenate([self._fitted(Image.fromarray(image).convert("RGB")) for image in x])

    def _is_single_image(self, x: Array) -> bool:
        """Return whether an array is one image, and not a batch.

        An array with three axes is one image if its first or its last axis can hold channels.
        Otherwise, or if its last two axes have the size of the model's grey images, it is a batch.
        """
        if x.ndim != 3:
            return x.ndim == 2
        if self.shape[2] == 1 and x.shape[1:] == self.shape[:2]:
            return False
        return x.shape[0] in (1, 3) or x.shape[2] in (1, 3)

    def _in_rgb(self, image: Image.Image) -> Image.Image:
        try:
            if self.decoding.plain:
                return image.convert("RGB")
            return to_rgb(ImageOps.exif_transpose(image), self.decoding.window)
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read the image: {error}") from None

    def _fitted(self, image: Image.Image) -> Array:
        return self.decoding.fitted(image)[None]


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
        yield collection.names, self._vectors(_all_vectors(collection), str(path))

    def _collection(self, path: Path) -> Collection:
        if path.suffix.lower() in numpy_files.SUFFIXES:
            return numpy_files.read(path, labelled=False)
        return vectors.read_unlabelled(path, self.features)

    def _of_object(self, samples: Any) -> Array:
        return self._of_array(self._columns(samples))

    def _of_array(self, samples: Any) -> Array:
        return self._vectors(np.atleast_2d(numpy_files.as_array(samples, "The array")), "The array")

    def _columns(self, samples: Any) -> Any:
        """Return a data frame's features, found by name as in a CSV file, or `samples` as it is."""
        pandas = sys.modules.get("pandas")
        if not (pandas and isinstance(samples, pandas.DataFrame) and self.features):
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
        return _all_vectors(outputs.read_arrays(arrays, "The dict", self.features))


_READERS: dict[SampleKind, Callable[[Spec], SampleReader]] = {
    IMAGES: ImageReader,
    VECTORS: VectorReader,
    OUTPUTS: OutputReader,
}


def reader_for(spec: Spec) -> SampleReader:
    return _READERS[spec.dataset.sample_kind](spec)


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


def _all_vectors(collection: Collection) -> Array:
    assert collection.vectors is not None
    return collection.vectors.whole()
