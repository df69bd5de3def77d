"""How photographs are scaled and cut to one size."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from osr_bench.core.schema import Frozen
from osr_bench.recipe import Interpolation

if TYPE_CHECKING:
    from PIL.Image import Image


class Fit(Frozen):
    """A square cut that equals torchvision's `Resize` and `CenterCrop`.

    Attributes:
        size: The side of the result.
        crop: An image is scaled to `size / crop`, and its centre is cut out.
        stretch: Scale both sides to that length, and not the shorter one alone.
        interpolation: How it is scaled.
        flexible: An image size that the user gives replaces `size`.
    """

    size: int
    crop: float
    stretch: bool
    interpolation: Interpolation
    flexible: bool = False

    @property
    def scaled(self) -> int:
        return math.floor(self.size / self.crop + 1e-6)

    def at(self, side: int) -> Fit | None:
        """None if images of that side must be resized again for the network."""
        usable = self.flexible or side == self.size
        return self.model_copy(update={"size": side}) if usable else None

    def applied(self, image: Image) -> Image:
        from PIL.Image import Resampling

        # A very long strip is cut first, so that enlarging it cannot fill the memory.
        most = max(image.size) if self.stretch else 16 * min(image.size)
        image = _centre(image, min(image.width, most), min(image.height, most))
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
