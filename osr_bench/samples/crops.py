"""Scale and cut photographs to one size."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from osr_bench.core.schema import Frozen
from osr_bench.recipe import Interpolation

if TYPE_CHECKING:
    from PIL.Image import Image


class Fit(Frozen):
    """A way to cut an image to a square, which equals torchvision's `Resize` and `CenterCrop`.

    Attributes:
        size: The side of the result.
        crop: The share of the side that is kept. An image is scaled to `size / crop`, and its
            centre is cut out.
        stretch: Whether both sides are scaled to `size / crop`, and not only the shorter side.
        interpolation: The filter with which an image is scaled.
        flexible: Whether an image size that the user gives replaces `size`.
    """

    size: int
    crop: float
    stretch: bool
    interpolation: Interpolation
    flexible: bool = False

    @property
    def scaled(self) -> int:
        """Return the side to which an image is scaled before its centre is cut out."""
        return math.floor(self.size / self.crop + 1e-6)

    def for_side(self, side: int) -> Fit | None:
        """Return this fit for images of another side, or None if the network needs `size`."""
        if self.flexible or side == self.size:
            return self.model_copy(update={"size": side})
        return None

    def applied(self, image: Image) -> Image:
        """Return the image, scaled and cut."""
        from PIL.Image import Resampling

        # A very long strip is cut first, so that enlarging it cannot fill the memory.
        longest_side = max(image.size) if self.stretch else 16 * min(image.size)
        image = _centre(image, min(image.width, longest_side), min(image.height, longest_side))
        width, height = (self.scaled * side // min(image.size) for side in image.size)
        size = (self.scaled, self.scaled) if self.stretch else (width, height)
        resized = image.resize(size, Resampling[self.interpolation.upper()])
        return _centre(resized, self.size, self.size)

    def __str__(self) -> str:
        sides = "both sides" if self.stretch else "shorter side"
        return f"{self.interpolation}, {sides} to {self.scaled}, centre {self.size}×{self.size}"


def _centre(image: Image, width: int, height: int) -> Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))
