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

Batch = tuple[list[str] | None, Array]  # the names of samples that came from files


class SampleReader(ABC):
    """Reads files, objects and lists of them. There is a subclass for each kind of sample."""

    def __init__(self, spec: Spec) -> None:
        self.shape, self.features = spec.dataset.shape, spec.dataset.features

    def read(self, samples: Any) -> Batch:
        batches = list(self._batches(samples))
        if not batches:
            raise UsageError("There is nothing to label: give at least one file or sample.")
        names = [name for listed, _ in batches for name in listed or ()]
        x = np.concatenate([batch for _, batch in batches])
        return names if len(names) == len(x) else None, x

    def _batches(self, samples: Any) -> Iterator[Batch]:
        if isinstance(samples, str | Path):
            if not Path(samples).exists():
                raise UsageError(f"There is no file {samples}.")
            yield from self._of_path(Path(samples))
        elif isinstance(samples, list | tuple) and not (samples and np.isscalar(_first(samples))):
            for sample in samples:
                yield from self._batches(sample)
        else:
            yield None, self._of_object(samples)

    @abstractmethod
    def _of_path(self, path: Path) -> Iterator[Batch]: ...

    @abstractmethod
    def _of_object(self, samples: Any) -> Array: ...


class ImageReader(SampleReader):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        data, recipe = spec.dataset, spec.first_recipe
        fit = data.fit
        if not fit and recipe.interpolation and self.shape[:2] == (recipe.input_size,) * 2:
            fit = Fit(size=self.shape[0], **recipe.model_dump(include=fields_of(Scaling)))
        self.decoding = Decoding(
            shape=self.shape, fit=fit, window=data.window, plain=bool(data.fit)
        )

    def _of_path(self, path: Path) -> Iterator[Batch]:
        in_folder = (file for file in archives.walk(path) if is_image(file.name))
        for file in in_folder if path.is_dir() else [path]:
            yield [str(file)], self.decoding(file, str(file))[None]

    def _of_object(self, samples: Any) -> Array:
        if isinstance(samples, Image.Image):
            return self._fitted(self._in_rgb(samples))
        return self._images(numpy_files.plain(samples, "The array"))

    def _images(self, x: Array) -> Array:
        """Three axes are one image if the first or the last holds channels; else grey images."""
        grey_batch = x.ndim == 3 and self.shape[2] == 1 and x.shape[1:] == self.shape[:2]
        if x.ndim == 2 or (x.ndim == 3 and not grey_batch and {x.shape[0], x.shape[2]} & {1, 3}):
            x = x[None]
        x = (
            x
            if x.dtype == np.uint8 and x.shape[1:] == self.shape and len(x)
            else image_batch(x, "The array")
        )
        if x.shape[1:] == self.shape:
            return x
        pictures = (Image.fromarray(one[..., 0] if one.shape[2] == 1 else one) for one in x)
        return np.concatenate([self._fitted(picture.convert("RGB")) for picture in pictures])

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
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.rescaled = spec.dataset.rescaled

    def _of_path(self, path: Path) -> Iterator[Batch]:
        collection = self._collection(path)
        yield collection.names, self._vectors(_whole(collection), str(path))

    def _collection(self, path: Path) -> Collection:
        if path.suffix.lower() in numpy_files.SUFFIXES:
            return numpy_files.read(path, labelled=False)
        return vectors.read_unlabelled(path, self.features)

    def _of_object(self, samples: Any) -> Array:
        return self._of_array(self._columns(samples))

    def _of_array(self, samples: Any) -> Array:
        return self._vectors(np.atleast_2d(numpy_files.plain(samples, "The array")), "The array")

    def _columns(self, samples: Any) -> Any:
        """A data frame's are found by name, as a CSV file's are."""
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
        return scaling.applied(numpy_files.finite(x, name, np.float64), self.rescaled)


class OutputReader(VectorReader):
    def _collection(self, path: Path) -> Collection:
        return outputs.read(path, self.features)

    def _of_object(self, samples: Any) -> Array:
        if not isinstance(samples, Mapping):
            return self._of_array(samples)
        named = {str(k).lower(): numpy_files.plain(v, repr(k)) for k, v in samples.items()}
        return _whole(outputs.of_arrays(named, "The dict", self.features))


_READERS: dict[SampleKind, Callable[[Spec], SampleReader]] = {
    IMAGES: ImageReader,
    VECTORS: VectorReader,
    OUTPUTS: OutputReader,
}


def reader_for(spec: Spec) -> SampleReader:
    return _READERS[spec.dataset.sample_kind](spec)


def _first(items: Any) -> Any:
    """The first number of nested lists; or None if they hold files, images or arrays."""
    first = items[0] if items else None
    if isinstance(first, list | tuple):
        return _first(first)
    return None if isinstance(first, str) else first


def _whole(found: Collection) -> Array:
    assert found.vectors is not None
    return found.vectors.whole()
