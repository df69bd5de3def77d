"""A data set as the user asked for it (`DataRequest`), and resolved to content (`DataSpec`)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from osr_bench.files import digest_of
from osr_bench.recipe import Interpolation
from osr_bench.schema import Frozen, Keyed

if TYPE_CHECKING:
    from PIL.Image import Image


class Fit(Frozen):
    """How a backbone wants photographs scaled and cut. It equals torchvision's transforms."""

    size: int
    crop: float
    stretch: bool
    interpolation: Interpolation
    flexible: bool = False  # an image size that the user gives replaces `size`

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


class DataRequest(Frozen):
    reference: str  # a registered name, `file.py:Class` or a path
    unknown_classes: tuple[str, ...] = ()  # held out of the user's own data
    image_size: int | None = None
    holdout: bool = False  # known classes play the unknowns, for choosing settings
    split: int | None = None  # of a class-split protocol
    fit: Fit | None = None  # the backbone's, for the user's own photographs
    logits: Literal["given", "refused"] | None = None  # in the user's files; None: plain features


class DataSpec(Keyed):
    always_keyed = ("features", "holdout_of", "split", "family")

    name: str
    classes: tuple[str, ...]
    shape: tuple[int, ...]
    train: str
    test: str
    preprocessing: str
    features: tuple[str, ...] = ()
    holdout_of: str | None = None  # the identity of the data set whose classes are held out
    split: int | None = None
    family: str | None = None  # shared by a protocol's splits, and by the fits of one set of files

    def identity(self) -> str:
        """Equal for the data of runs that may stand in one table."""
        return self.family or digest_of([self.train, self.test, self.classes, self.preprocessing])
