"""Measure how a library prepares images, and compare the harness's steps with the library's.

The library's code is run on made-up images, because its settings do not tell what it does:
EfficientNet's processor divides by its deviation twice, and LeViT's enlarges its own size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, get_args

import numpy as np
from PIL import Image

from osr_bench.backbone import Preprocessing
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.recipe import Interpolation
from osr_bench.samples.crops import Fit

TOLERANCE = 2.5  # Two implementations of one filter differ by fewer than this many of 255 levels.
_PLAIN_SIDE = 100  # This is the side of the test images that have a single colour.
_ORANGE = (200, 110, 30)
_OWN_MODULE = (
    "Choose a model of timm instead, or wrap this model in a module that takes that step, and "
    "give it as `--backbone FILE.py:NAME`."
)


@dataclass
class LibraryTransform:
    """This is the code with which a library prepares an image for one of its models.

    Attributes:
        name: What messages call the model.
        prepare: Turns an image into the model's input, with the shape (channels, height, width).
        grey: Whether the model takes images of one channel.
    """

    name: str
    prepare: Callable[[Image.Image], Any]
    grey: bool = False

    def measured(self) -> Preprocessing:
        """Return the steps that repeat the library's, with a note on any that cannot."""
        mean, std = (tuple(float(f"{v:.6g}") for v in values) for values in self._mean_and_std)
        steps = Preprocessing(mean=mean, std=std)
        if not self._is_normalised_by(steps):
            return replace(self.compared(steps), size=self._side, mean=(), std=())
        if self._keeps_size():
            return steps
        nearest = min(self._likely_scalings(steps), key=self._scaling_error)
        if self._scaling_error(nearest) <= TOLERANCE:
            return nearest
        return self.compared(replace(steps, size=self._side))

    def compared(self, steps: Preprocessing) -> Preprocessing:
        """Return `steps`, with a note on each way in which the library's result differs."""
        if not self._is_normalised_by(steps):
            cause = "its library does not just subtract a fixed mean and divide by a deviation"
            return replace(steps, unmatched_normalisation=cause)
        if steps.size is None or self._scaling_error(steps) <= TOLERANCE:
            return steps
        height, width = self._prepared_noise.shape
        if height != width:
            cause = f"its library makes an input of {height}×{width} pixels, which is not square"
        else:
            cause = "its library pads or tiles an image, or scales it with another filter"
        return replace(steps, unmatched_scaling=cause)

    def _input(self, image: Image.Image) -> Array:
        """Return the model's input for an image, and refuse an input that is no image."""
        try:
            x = np.asarray(self.prepare(image.convert("L" if self.grey else "RGB")), np.float64)
        except Exception as error:
            raise UsageError(
                f"The library of {self.name} fails to turn a test image into an input image: "
                f"{type(error).__name__}: {error}. {_OWN_MODULE}"
            ) from error
        if x.ndim != 3 or len(x) != (1 if self.grey else 3):
            raise UsageError(
                f"{self.name} takes patches or tiles, which osr-bench does not cut. {_OWN_MODULE}"
            )
        return x

    def _input_for_colour(self, colour: tuple[int, int, int]) -> Array:
        return self._input(Image.new("RGB", (_PLAIN_SIDE, _PLAIN_SIDE), colour))

    @cached_property
    def _black(self) -> Array:
        return self._input_for_colour((0, 0, 0))

    @property
    def _side(self) -> int:
        return int(min(self._black.shape[1:]))

    @cached_property
    def _mean_and_std(self) -> tuple[Array, Array]:
        """Return the normalisation that gives black and white the values that the library does."""
        black, white = _centre(self._black), _centre(self._input_for_colour((255, 255, 255)))
        std = 1 / np.where(white > black, white - black, 1)
        return 0 - black * std, std

    def _is_normalised_by(self, steps: Preprocessing) -> bool:
        """Return whether black and a colour get the library's values, and refuse BGR input."""
        colour = (110, 110, 110) if self.grey else _ORANGE
        inputs = np.stack([_centre(self._black), _centre(self._input_for_colour(colour))])
        levels = 255 * (inputs * (steps.std or 1) + (steps.mean or 0))
        expected = np.array([(0, 0, 0), colour])
        if not self.grey and np.allclose(levels[:, ::-1], expected, atol=0.5):
            raise UsageError(
                f"{self.name} takes its colours in the order blue, green, red, and osr-bench does "
                f"not reverse them. {_OWN_MODULE}"
            )
        return np.allclose(levels, expected, atol=0.5)

    def _levels(self, image: Image.Image) -> Array:
        """Return a grey image as the library scales and cuts it, with levels from 0 to 255."""
        mean, std = self._mean_and_std
        return np.asarray(255 * (self._input(image)[0] * std[0] + mean[0]), np.float32)

    @cached_property
    def _noise(self) -> Image.Image:
        """Return an oblong image of noise, which shows every difference between two scalings."""
        shape = (2 * self._side, 4 * self._side)
        return Image.fromarray(np.random.RandomState(0).randint(0, 256, shape, np.uint8))

    @cached_property
    def _prepared_noise(self) -> Array:
        return self._levels(self._noise)

    def _keeps_size(self) -> bool:
        return self._side == _PLAIN_SIDE and self._prepared_noise.shape == self._noise.size[::-1]

    def _likely_scalings(self, steps: Preprocessing) -> list[Preprocessing]:
        """Return `steps` with each scaling that is near the library's enlargement.

        A ramp from black to white shows that enlargement, as it climbs 255 levels over the side to
        which it is scaled.
        """
        side = self._side
        ramp = Image.linear_gradient("L").resize((3 * side, 3 * side), Image.Resampling.BILINEAR)
        column = self._levels(ramp).mean(axis=1)
        inner = column[len(column) // 8 : len(column) - len(column) // 8]
        slope = np.polyfit(np.arange(len(inner)), inner, 1)[0]
        estimate = round(256 / max(slope, 64 / side))
        scaled_sides = sorted({max(estimate + offset, side) for offset in (-1, 0, 1)})
        return [
            replace(steps, size=side, crop=side / scaled, stretch=stretch, interpolation=filter_)
            for scaled, stretch, filter_ in product(
                scaled_sides, (False, True), get_args(Interpolation)
            )
        ]

    def _scaling_error(self, steps: Preprocessing) -> float:
        """Return the mean difference, in levels, between the library's scaled noise and ours.

        The two may lie one pixel apart, because libraries round an odd margin in different ways.
        """
        assert steps.size
        fit = Fit(
            size=steps.size,
            crop=steps.crop,
            stretch=steps.stretch,
            interpolation=steps.interpolation,
        )
        actual, expected = np.asarray(fit.applied(self._noise)), self._prepared_noise
        if actual.shape != expected.shape:
            return np.inf
        length = steps.size - 2
        return min(
            float(np.abs(actual[top:, left:][:length, :length] - expected[1:-1, 1:-1]).mean())
            for top, left in product(range(3), repeat=2)
        )


def _centre(x: Array) -> Array:
    """Return the channels of an input's middle pixel, which no padding reaches."""
    return x[:, x.shape[1] // 2, x.shape[2] // 2]
