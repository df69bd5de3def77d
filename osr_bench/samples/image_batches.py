"""Convert and augment batches of images, on the device that holds them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from osr_bench.recipe import Recipe

GREY = 120  # about the mean of photographs
MIN_SIDE = 16  # progressive resizing goes no lower


def memory_format(device: torch.device) -> torch.memory_format:
    """Return the layout of images and filters on a device.

    Channels-last is faster, but BatchNorm's gradients have been wrong with it on Apple GPUs. See
    pytorch/pytorch#175189.
    """
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def as_floats(x: Tensor) -> Tensor:
    """Convert uint8 images (n, height, width, channels) to floats in [0, 1], channels first."""
    return x.permute(0, 3, 1, 2).to(torch.float32, memory_format=memory_format(x.device)).div_(255)


def shift_and_flip(x: Tensor, shifts: Tensor, flips: Tensor) -> Tensor:
    """Shift and mirror images (n, height, width, channels) in one gather, reflecting borders."""

    def source_indices(size: int, shift: Tensor) -> Tensor:
        """Return the index along one axis from which each shifted pixel is read."""
        moved = (torch.arange(size, device=x.device) + shift[:, None]).abs()
        return (size - 1 - (size - 1 - moved).abs()).clamp_(min=0)

    count, height, width, channels = x.shape
    rows = source_indices(height, shifts[:, 0])
    columns = source_indices(width, shifts[:, 1])
    columns = torch.where(flips[:, None], width - 1 - columns, columns)
    pixels = (rows[:, :, None] * width + columns[:, None, :]).view(count, -1, 1)
    return x.flatten(1, 2).gather(1, pixels.expand(-1, -1, channels)).view(x.shape)


def cut_out(x: Tensor, centres: Tensor, share: float) -> Tensor:
    """Paint a patch of each image grey. `centres` (n, 2) are shares of the height and the width."""

    def in_patch(axis: int) -> Tensor:
        side = x.shape[1 + axis]
        positions = (torch.arange(side, device=x.device) + 0.5) / side
        return (positions - centres[:, axis, None]).abs() < share / 2

    rows, columns = in_patch(0), in_patch(1)
    return x.masked_fill((rows[:, :, None] & columns[:, None, :])[..., None], GREY)


def scale_of(recipe: Recipe, epoch: int) -> float:
    """Return the share of their sides at which an epoch trains on the images."""
    # The scales are counted from the end, so that the last epoch has the last scale.
    epochs_left = recipe.epochs - 1 - epoch
    return recipe.scales[-1 - epochs_left * len(recipe.scales) // recipe.epochs]


def scaled_for_epoch(x: Tensor, recipe: Recipe, epoch: int) -> Tensor:
    """Shrink float images to the size that the recipe's `scales` give this epoch."""
    scale = scale_of(recipe, epoch)
    if scale == 1:
        return x
    size = [max(round(side * scale), min(side, MIN_SIDE)) for side in x.shape[2:]]
    return F.interpolate(x, size, mode="bilinear")
