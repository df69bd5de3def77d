"""Decode images of any mode into uint8 arrays. This module is public, for data set plugins."""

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
    """The properties of one image that decide the shape and the range in which its set is read.

    Attributes:
        height: The image's height, once it is turned upright.
        width: The image's width, once it is turned upright.
        colour: Whether the image's channels differ from each other.
        deep: The number of channels if they have 16 bits, and 0 otherwise.
        low: The lowest value of a 16-bit image, leaving out one pixel in a thousand.
        high: The highest value of a 16-bit image, leaving out one pixel in a thousand.
    """

    height: int = 0
    width: int = 0
    colour: bool = False
    deep: int = 0
    low: int = 0
    high: int = 0


def is_image(name: str) -> bool:
    """Return whether a file's name ends in the suffix of a supported image format."""
    return name.lower().endswith(SUFFIXES)


def read_image(
    content: bytes | Path, name: str, window: tuple[int, int] | None = None
) -> Image.Image:
    """Decode an image as upright 8-bit RGB, with its transparent areas white.

    Args:
        content: The path of an image file, or the file's bytes.
        name: What an error message calls the image.
        window: The values of a 16-bit image that become black and white, as in `to_rgb`.
    """
    with _opened(content, name) as image:
        return to_rgb(ImageOps.exif_transpose(image), window)


def read_plainly(content: bytes | Path, name: str) -> Image.Image:
    """Decode an image as RGB, in the way that the published benchmarks do.

    The image is not turned upright, and it is read even if the file is cut short or very large.

    Args:
        content: The path of an image file, or the file's bytes.
        name: What an error message calls the image.
    """
    earlier_setting = ImageFile.LOAD_TRUNCATED_IMAGES
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        with _opened(content, name, 4 * MAX_PIXELS) as image:
            return image.convert("RGB")
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = earlier_setting


def looks_of(content: bytes | Path, name: str) -> Looks:
    """Return an image's size, colour and depth.

    The file is decoded to its end, so that damage is noticed, but a JPEG at an eighth of its size.

    Args:
        content: The path of an image file, or the file's bytes.
        name: What an error message calls the image.
    """
    with _opened(content, name) as image:
        deep = _count_16_bit_channels(image)
        height, width = _upright_size(image)
        image.draft(None, (1, 1))
        pixels = np.asarray(to_rgb(ImageOps.exif_transpose(image)))
        colour = bool((pixels[..., 1:] != pixels[..., :1]).any())
        if not deep:
            return Looks(height, width, colour)
        # If an image has several 16-bit channels, Pillow keeps only their upper 8 bits.
        values = np.asarray(image) if deep == 1 else pixels * 257.0
        low, high = np.quantile(values, [0.001, 0.999], method="nearest").astype(int).tolist()
        return Looks(height, width, colour, deep, low, high)


def _count_16_bit_channels(image: Image.Image) -> int:
    """Return 1 for a 16-bit grey image, 3 for a 16-bit colour image and 0 for any other."""
    if image.mode.startswith("I"):
        return 1
    # Pillow opens 16-bit colour in an 8-bit mode, so only the decoder's arguments show the depth.
    if any(re.search(r";16[BLN]", str(tile[3])) for tile in getattr(image, "tile", ())):
        return 3
    return 0


def upright_size(path: Path, name: str) -> tuple[int, int]:
    """Return an image's height and width once it is turned upright, mostly without decoding.

    Args:
        path: The image file.
        name: What an error message calls the image.
    """
    with _opened(path, name) as image:
        return _upright_size(image)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    if image.format == "TIFF":  # Pillow already reports the upright size of a TIFF
        return image.height, image.width
    is_on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size if is_on_its_side else (image.height, image.width)


@contextmanager
def _opened(
    content: bytes | Path, name: str, max_pixels: int = MAX_PIXELS
) -> Iterator[Image.Image]:
    """Open an image, and turn any fault in opening or decoding it into a `UsageError`."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            file = io.BytesIO(content) if isinstance(content, bytes) else content
            image = Image.open(file, formats=_FORMATS)
        with image:
            if image.width * image.height > max_pixels:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise UsageError(f"{name} has more than {max_pixels:,} pixels. Shrink it.") from None
    except UnidentifiedImageError:
        raise UsageError(f"{name} is not an image in one of {', '.join(_FORMATS)}.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise UsageError(f"Cannot read the image {name}: {error}") from None


def to_rgb(image: Image.Image, window: tuple[int, int] | None = None) -> Image.Image:
    """Convert an image to 8-bit RGB, with its transparent areas white.

    Args:
        image: An image in any mode but floating point.
        window: The values of a 16-bit image that become black and white: by default 0 and 65535.
    """
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixels do not fit 16 bits")
        low, high = window or (0, 65535)
        levels = (values - float(low)) / ((high - low) / 255)
        image = Image.fromarray(np.rint(levels).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def fit_image(image: Image.Image, shape: tuple[int, ...]) -> Array:
    """Scale an image bicubically until it covers `shape`, and return its centre as an array.

    Args:
        image: An RGB image.
        shape: The height, width and channels of the uint8 array to return.
    """
    height, width, channels = shape
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(image.convert("L") if channels == 1 else image).reshape(shape)


def image_batch(x: Array, name: str) -> Array:
    """Convert an array of images to uint8 (n, height, width, channels), with 1 or 3 channels.

    Args:
        x: The images, as (n, height, width), or with an axis of 1 or 3 channels before or after the
            height and the width. Integers must run from 0 to 255, and floats from 0 to 1.
        name: What an error message calls the array.
    """
    if x.ndim == 3:
        x = x[..., None]
    channel_axes = [axis for axis in (1, 3) if x.ndim == 4 and x.shape[axis] in (1, 3)]
    if len(channel_axes) != 1 or not x.size or x.dtype.kind not in "uif":
        raise UsageError(
            f"{name} holds {x.dtype} of shape {x.shape}. Images need 1 or 3 channels, clearly "
            "first or last: (n, height, width, 3) or (n, 3, height, width)."
        )
    if x.dtype != np.uint8:
        white = 1 if x.dtype.kind == "f" else 255
        if not (x.min() >= -1e-3 and x.max() <= white + 1e-3):
            raise UsageError(
                f"{name} has values from {x.min():.3g} to {x.max():.3g}. Give integers from 0 to "
                "255 or floats from 0 to 1, before any normalisation, which the backbone does."
            )
        x = np.rint(x * 255.0 if white == 1 else x).astype(np.uint8)
    return np.ascontiguousarray(np.moveaxis(x, channel_axes[0], 3))
