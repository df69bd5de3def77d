"""Corrupt the known test images in a few fixed ways, which keep the images' classes."""

import hashlib
import io
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from osr_bench.dataset import Array, Lazy, Part
from osr_bench.samples.rows import Rows


def _with_noise(x: Array) -> Array:
    """Add Gaussian noise. Each image seeds its own, whatever its batch and its place."""
    noise = [np.random.RandomState(zlib.crc32(image.tobytes())).randn(*image.shape) for image in x]
    return np.asarray((x + 0.05 * 255 * np.array(noise)).round().clip(0, 255), np.uint8)


def _blurred(x: Array) -> Array:
    side = min(x.shape[1:3])
    sigma = side / 50
    return _transformed("gaussian_blur", x, kernel_size=2 * int(3 * sigma + 1) + 1, sigma=sigma)


def _compressed(x: Array) -> Array:
    """Save each image as a JPEG file, and read it again. torchvision is giving up its own codec."""
    from PIL import Image

    def saved_and_read(pixels: Array) -> Array:
        file = io.BytesIO()
        Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
            file, "jpeg", quality=25
        )
        return np.array(Image.open(file)).reshape(pixels.shape)

    return np.array(list(map(saved_and_read, x)))


def _transformed(name: str, x: Array, **arguments: Any) -> Array:
    """Apply one of torchvision's functional transforms to a batch of images."""
    import torch
    from torchvision.transforms.v2 import functional

    images = torch.tensor(x).permute(0, 3, 1, 2).contiguous()
    changed = getattr(functional, name)(images, **arguments)
    return np.ascontiguousarray(changed.permute(0, 2, 3, 1).numpy())


@dataclass(frozen=True)
class Corruption:
    """A change to uint8 images. Its `description` identifies the result, so the two go together."""

    description: str
    change: Callable[[Array], Array]

    def applied(self, part: Part) -> Part:
        """Return a labelled part whose images are corrupted as they are read."""
        derived = part.derive(self.description, lambda samples: samples)
        return replace(derived, load=Lazy(lambda: self._rows(part.rows()), part.labels))

    def _rows(self, rows: Rows) -> Rows:
        def name(positions: Array) -> Array:
            assert rows.name
            step = self.description.encode()
            hashes = (hashlib.sha256(step + old).digest()[:16] for old in rows.name(positions))
            return np.array(list(hashes), "S16")

        return replace(rows.converted(self.change), name=name if rows.name else None)


CORRUPTIONS = {
    "noise": Corruption("Gaussian noise with a deviation of 0.05", _with_noise),
    "blur": Corruption("Gaussian blur with a deviation of 2% of the side", _blurred),
    "jpeg": Corruption("JPEG of quality 25", _compressed),
    "contrast": Corruption(
        "half the contrast", partial(_transformed, "adjust_contrast", contrast_factor=0.5)
    ),
    "dark": Corruption(
        "half the brightness", partial(_transformed, "adjust_brightness", brightness_factor=0.5)
    ),
}
