"""Read new images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from osr_bench.data import archives
from osr_bench.data.image_files import Decoding
from osr_bench.data.user.readers import numpy_files
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import image_batch, is_image, to_rgb
from osr_bench.models.readers.base import Piece, SampleReader
from osr_bench.recipe import Scaling, fields_of
from osr_bench.results.spec import Spec
from osr_bench.samples.crops import Fit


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
