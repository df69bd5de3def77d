"""Images, which are stored as uint8 arrays of the shape (height, width, channels)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from osr_bench.samples.kind import Draws, SampleKind, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

    from osr_bench.recipe import Recipe


class Images(SampleKind):
    """The kind of images, which networks take as floats from 0 to 1, with the channels first.

    The arithmetic is in other modules, so that reading a record imports neither NumPy nor torch.
    """

    name = "images"
    dtype = "uint8"
    is_image = True

    def preset_family(self, shape: Shape) -> str:
        return "grey" if shape[2] == 1 else "colour"

    def network_shape(self, shape: Shape) -> Shape:
        height, width, channels = shape
        return channels, height, width

    def network_input(self, batch: Tensor) -> Tensor:
        from osr_bench.samples import image_batches

        return image_batches.as_floats(batch)

    def training_input(self, batch: Tensor, recipe: Recipe, epoch: int, draws: Draws) -> Tensor:
        from osr_bench.samples import image_batches

        if recipe.shift or recipe.flip:
            batch = image_batches.shift_and_flip(batch, *draws.shifts_and_flips())
        if recipe.cutout:
            batch = image_batches.cut_out(batch, draws.centres(), recipe.cutout)
        return image_batches.scaled_for_epoch(image_batches.as_floats(batch), recipe, epoch)

    def thumbnails(self, batch: NDArray[Any]) -> NDArray[Any]:
        from osr_bench.samples.thumbnails import thumbnails

        return thumbnails(batch)
