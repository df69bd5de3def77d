"""Training batches: uint8 data, on the device if it fits there, augmented a batch at a time."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from osr_bench.dataset import Array
from osr_bench.recipe import Recipe
from osr_bench.samples import rows
from osr_bench.samples.rows import Rows

RESIDENT_SHARE = 0.4  # of a GPU's free memory; larger data is read a batch at a time


def as_tensor(array: Array) -> Tensor:
    """Without a copy, even of a read-only memory map. Nothing here writes to it."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def network_input(x: Array | Rows, device: torch.device | str = "cpu") -> Tensor:
    """Return a few stored samples as the batch that a network takes."""
    samples = Rows.of(x)
    return samples.kind.network_input(as_tensor(samples.whole()).to(device))


def fits_on(device: torch.device, size: int) -> bool:
    if device.type != "cuda":
        return size <= rows.RESIDENT_BYTES
    return size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


def _resident(x: Rows, device: torch.device) -> Tensor | None:
    return as_tensor(x.whole()).to(device) if fits_on(device, x.nbytes) else None


@dataclass(frozen=True)
class _PlannedDraws:
    """One batch's part of the random numbers that were drawn for the whole epoch."""

    all_shifts: Tensor
    all_flips: Tensor
    all_centres: Tensor
    start: int
    count: int

    def shifts_and_flips(self) -> tuple[Tensor, Tensor]:
        return self._of_batch(self.all_shifts), self._of_batch(self.all_flips)

    def centres(self) -> Tensor:
        return self._of_batch(self.all_centres)

    def _of_batch(self, values: Tensor) -> Tensor:
        return values.narrow(0, self.start, self.count)


@dataclass(frozen=True)
class _FreshDraws:
    """Random numbers that torch's generator draws when they are needed."""

    recipe: Recipe
    count: int
    device: torch.device

    def shifts_and_flips(self) -> tuple[Tensor, Tensor]:
        draw, most = partial(torch.randint, device=self.device), self.recipe.shift
        shifts = draw(-most, most + 1, (self.count, 2))
        return shifts, draw(2 if self.recipe.flip else 1, (self.count,)).bool()

    def centres(self) -> Tensor:
        return torch.rand(self.count, 2, device=self.device)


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
            draws = _PlannedDraws(shifts, flips, centres, start, self.size)
            x = self.rows.kind.training_input(x, recipe, epoch, draws)
            yield x, labels.narrow(0, start, self.size)

    def drawn_outliers(self, count: int, epoch: int) -> Tensor:
        """Draw and augment outliers with torch's generator, which each epoch seeds anew."""
        if self.auxiliary is None:
            raise RuntimeError('To draw outliers, list "auxiliary" in the method\'s `needs`.')
        if self.outliers is None:
            chosen = torch.randint(len(self.auxiliary), (count,))
            x = as_tensor(self.auxiliary[chosen.numpy()]).to(self.device)
        else:
            chosen = torch.randint(len(self.outliers), (count,), device=self.device)
            x = self.outliers.index_select(0, chosen)
        draws = _FreshDraws(self.recipe, count, self.device)
        return self.rows.kind.training_input(x, self.recipe, epoch, draws)

    def _fetched(self, order: Array, indices: Tensor, starts: range) -> Iterator[Tensor]:
        """`indices` is `order` on the device."""
        if self.x is not None:
            yield from (self.x.index_select(0, indices.narrow(0, at, self.size)) for at in starts)
            return
        for x in map(as_tensor, self.rows.batches([order[at : at + self.size] for at in starts])):
            pinned = x.pin_memory() if self.device.type == "cuda" else x
            yield pinned.to(self.device, non_blocking=True)
