"""Decode images into uint8 arrays, whatever their mode. Public: data set plugins use it."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from osr_bench.dataset import Array
from osr_bench.errors import UsageError

MAX_PIXELS = 64_000_000
SUFFIXES = (
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


@dataclass(frozen=True)
class Looks:
    """What decides the shape and the range that a set of images is read in.

    Attributes:
        height: Once it is turned upright.
        width: Likewise.
        colour: Whether its channels differ.
        deep: The number of its channels if they have 16 bits, and else 0.
        low: For such an image, its lowest value but for one pixel in a thousand.
        high: Likewise its highest.
    """

    height: int = 0
    width: int = 0
    colour: bool = False
    deep: int = 0
    low: int = 0
    high: int = 0


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read_image(
    content: bytes | Path, name: str, window: tuple[int, int] | None = None
) -> Image.Image:
    """Decode an upright 8-bit RGB image, with transparent areas white.

    Args:
        content: An image file, or its bytes.
        name: What to call it in an error message.
        window: As for `to_rgb`.
    """
    with _opened(content, name) as image:
        return to_rgb(ImageOps.exif_transpose(image), window)


def read_plainly(content: bytes | Path, name: str) -> Image.Image:
    """Decode as benchmarks do: with no turning, and even if the file is cut short or very large.

    Args:
        content: An image file, or its bytes.
        name: What to call it in an error message.
    """
    before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, True
    try:
        with _opened(content, name, 4 * MAX_PIXELS) as image:
            return image.convert("RGB")
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = before


def looks_of(content: bytes | Path, name: str) -> Looks:
    """Decode an image to its end, a JPEG at an eighth of its size, and describe it.

    Args:
        content: An image file, or its bytes.
        name: What to call it in an error message.
    """
    with _opened(content, name) as image:
        narrowed = any(re.search(r";16[BLN]", str(tile[3])) for tile in getattr(image, "tile", ()))
        deep, size = 1 if image.mode.startswith("I") else 3 * narrowed, _upright_size(image)
        image.draft(None, (1, 1))
        pixels = np.asarray(to_rgb(ImageOps.exif_transpose(image)))
        colour, ends = bool((pixels[..., 1:] != pixels[..., :1]).any()), [0, 0]
        if deep:  # of several such channels, Pillow keeps only the upper 8 bits
            values = np.asarray(image) if deep == 1 else pixels * 257.0
            ends = np.quantile(values, [0.001, 0.999], method="nearest").astype(int).tolist()
        return Looks(*size, colour, deep, *ends)


def upright_size(path: Path, name: str) -> tuple[int, int]:
    """Return an image's height and width once it is turned upright, mostly without decoding.

    Args:
        path: The image file.
        name: What to call it in an error message.
    """
    with _opened(path, name) as image:
        return _upright_size(image)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    if image.format == "TIFF":  # Pillow reports these upright already
        return image.height, image.width
    turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size if turned else (image.height, image.width)


@contextmanager
def _opened(content: bytes | Path, name: str, most: int = MAX_PIXELS) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            file = io.BytesIO(content) if isinstance(content, bytes) else content
            image = Image.open(file, formats=_FORMATS)
        with image:
            if image.width * image.height > most:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise UsageError(f"{name} has more than {most:,} pixels. Shrink it.") from None
    except UnidentifiedImageError:
        raise UsageError(f"{name} is not an image in one of {', '.join(_FORMATS)}.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise UsageError(f"Cannot read the image {name}: {error}") from None


def to_rgb(image: Image.Image, window: tuple[int, int] | None = None) -> Image.Image:
    """Convert to 8-bit RGB, with transparent areas white.

    Args:
        image: An image in any mode but floating point.
        window: The values of a 16-bit image that become black and white: by default 0 and 65535.
    """
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
        deep = np.asarray(image)
        if deep.min() < 0 or deep.max() > 65535:
            raise ValueError("its pixels do not fit 16 bits")
        low, high = window or (0, 65535)
        levels = (deep - float(low)) / ((high - low) / 255)
        image = Image.fromarray(np.rint(levels).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def fit_image(image: Image.Image, shape: tuple[int, ...]) -> Array:
    """Scale an image to cover a shape (bicubic), and cut out the centre.

    Args:
        image: An RGB image.
        shape: The height, width and channels of the uint8 array to return.
    """
    height, width, channels = shape
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(image.convert("L") if channels == 1 else image).reshape(shape)


def image_batch(x: Array, name: str) -> Array:
    """Bring an array of images to uint8 (n, height, width, channels), with 1 or 3 channels.

    Args:
        x: (n, height, width), or with 1 or 3 channels first or last. Integers run from 0 to 255,
            and floats from 0 to 1.
        name: What to call it in an error message.
    """
    x = x[..., None] if x.ndim == 3 else x
    axes = [axis for axis in (1, 3) if x.ndim == 4 and x.shape[axis] in (1, 3)]
    if len(axes) != 1 or not x.size or x.dtype.kind not in "uif":
        raise UsageError(
            f"{name} holds {x.dtype} of shape {x.shape}. Images need 1 or 3 channels, clearly "
            "first or last: (n, height, width, 3) or (n, 3, height, width)."
        )
    if x.dtype != np.uint8:
        top = 1 if x.dtype.kind == "f" else 255
        if not (x.min() >= -1e-3 and x.max() <= top + 1e-3):
            raise UsageError(
                f"{name} has values from {x.min():.3g} to {x.max():.3g}. Give integers from 0 to "
                "255 or floats from 0 to 1, before any normalisation, which the backbone does."
            )
        x = np.rint(x * 255.0 if top == 1 else x).astype(np.uint8)
    return np.ascontiguousarray(np.moveaxis(x, axes[0], 3))
