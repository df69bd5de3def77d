"""Training batches: uint8 data, on the device if it fits there, augmented a batch at a time."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from osr_bench.dataset import Array
from osr_bench.recipe import Recipe
from osr_bench.samples import rows
from osr_bench.samples.rows import Rows
from osr_bench.training import hardware

RESIDENT_SHARE = 0.4  # of a GPU's free memory; larger data is read a batch at a time
GREY = 120  # about the mean of photographs
MIN_SIDE = 16  # progressive resizing goes no lower


def as_tensor(array: Array) -> Tensor:
    """Without a copy, even of a read-only memory map. Nothing here writes to it."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def to_input(x: Tensor) -> Tensor:
    """Stored samples as networks take them: images become floats in [0, 1], channels first."""
    if x.ndim != 4:
        return x
    layout = hardware.memory_format(x.device)
    return x.permute(0, 3, 1, 2).to(torch.float32, memory_format=layout).div_(255)


def fits_on(device: torch.device, size: int) -> bool:
    if device.type != "cuda":
        return size <= rows.RESIDENT_BYTES
    return size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


def shift_and_flip(x: Tensor, shifts: Tensor, flips: Tensor) -> Tensor:
    """One gather for both. `x` is (n, height, width, channels); borders are reflected."""

    def lines(size: int, shift: Tensor) -> Tensor:
        moved = (torch.arange(size, device=x.device) + shift[:, None]).abs()
        return (size - 1 - (size - 1 - moved).abs()).clamp_(min=0)

    count, height, width, channels = x.shape
    down, columns = lines(height, shifts[:, 0]), lines(width, shifts[:, 1])
    columns = torch.where(flips[:, None], width - 1 - columns, columns)
    pixels = (down[:, :, None] * width + columns[:, None, :]).view(count, -1, 1)
    return x.flatten(1, 2).gather(1, pixels.expand(-1, -1, channels)).view(x.shape)


def cut_out(x: Tensor, centres: Tensor, share: float) -> Tensor:
    """Paint a patch of each image grey. `centres` (n, 2) are shares of the height and the width."""
    down, across = (
        ((torch.arange(side, device=x.device) + 0.5) / side - centres[:, axis, None]).abs()
        < share / 2
        for axis, side in enumerate(x.shape[1:3])
    )
    return x.masked_fill((down[:, :, None] & across[:, None, :])[..., None], GREY)


def _resident(x: Rows, device: torch.device) -> Tensor | None:
    return as_tensor(x.whole()).to(device) if fits_on(device, x.nbytes) else None


class Batches:
    """An epoch's batches depend on the seed and the epoch alone, so training can resume."""

    def __init__(
        self,
        x: Array | Rows,
        y: Array,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        auxiliary: Rows | None = None,
    ) -> None:
        self.recipe, self.seed, self.device, self.rows = recipe, seed, device, Rows.of(x)
        self.x, self.auxiliary = _resident(self.rows, device), auxiliary
        self.outliers = _resident(auxiliary, device) if auxiliary else None
        self.y = as_tensor(y).long().to(device)
        self.size = min(recipe.batch_size, len(x))
        self.per_epoch = len(x) // self.size

    def epoch(self, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        recipe, count = self.recipe, len(self.y)
        random = np.random.RandomState([self.seed, epoch])
        order = random.permutation(count)
        flipped = np.random.RandomState(self.seed).randint(0, 2, count)[order] == epoch % 2
        shifted = random.randint(-recipe.shift, recipe.shift + 1, (count, 2))
        centred = random.rand(count, 2).astype(np.float32)
        indices, flips, shifts, centres = (
            torch.from_numpy(plan).to(self.device)
            for plan in (order, flipped & recipe.flip, shifted, centred)
        )
        labels = self.y.index_select(0, indices)
        starts = range(0, self.per_epoch * self.size, self.size)
        for start, x in zip(starts, self._fetched(order, indices, starts), strict=True):
            window = 0, start, self.size
            if x.ndim == 4 and (recipe.shift or recipe.flip):
                x = shift_and_flip(x, shifts.narrow(*window), flips.narrow(*window))
            if x.ndim == 4 and recipe.cutout:
                x = cut_out(x, centres.narrow(*window), recipe.cutout)
            yield self._scaled(to_input(x), epoch), labels.narrow(*window)

    def drawn_outliers(self, count: int, epoch: int) -> Tensor:
        """By torch's generator, which each epoch seeds anew."""
        if self.auxiliary is None:
            raise RuntimeError('To draw outliers, list "auxiliary" in the method\'s `needs`.')
        draw, recipe = partial(torch.randint, device=self.device), self.recipe
        if self.outliers is None:
            chosen = torch.randint(len(self.auxiliary), (count,)).numpy()
            x = as_tensor(self.auxiliary[chosen]).to(self.device)
        else:
            x = self.outliers.index_select(0, draw(len(self.outliers), (count,)))
        if x.ndim == 4 and (recipe.shift or recipe.flip):
            shifts = draw(-recipe.shift, recipe.shift + 1, (count, 2))
            x = shift_and_flip(x, shifts, draw(1 + recipe.flip, (count,)).bool())
        if x.ndim == 4 and recipe.cutout:
            x = cut_out(x, torch.rand(count, 2, device=self.device), recipe.cutout)
        return self._scaled(to_input(x), epoch)

    def _fetched(self, order: Array, indices: Tensor, starts: range) -> Iterator[Tensor]:
        """`indices` is `order` on the device."""
        if self.x is not None:
            yield from (self.x.index_select(0, indices.narrow(0, at, self.size)) for at in starts)
            return
        for x in map(as_tensor, self.rows.batches([order[at : at + self.size] for at in starts])):
            pinned = x.pin_memory() if self.device.type == "cuda" else x
            yield pinned.to(self.device, non_blocking=True)

    def _scaled(self, x: Tensor, epoch: int) -> Tensor:
        scales = self.recipe.scales  # counted from the end, so the last epoch has the last scale
        scale = scales[-1 - (self.recipe.epochs - 1 - epoch) * len(scales) // self.recipe.epochs]
        if x.ndim != 4 or scale == 1:
            return x
        size = [max(round(side * scale), min(side, MIN_SIDE)) for side in x.shape[2:]]
        return F.interpolate(x, size, mode="bilinear")
