"""Make a training's batches.

The samples stay as they are stored, on the device if they fit there. Each batch is augmented when
it is needed.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from osr_bench.dataset import Array
from osr_bench.recipe import Recipe
from osr_bench.samples import rows
from osr_bench.samples.rows import Rows

# Data that needs more than this share of a GPU's free memory is read a batch at a time.
RESIDENT_SHARE = 0.4


def as_tensor(array: Array) -> Tensor:
    """Return an array as a tensor without a copy, even if the array is a read-only memory map.

    Torch's warning about such arrays is silenced, because the harness never writes to the tensor.
    """
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def network_input(x: Array | Rows, device: torch.device | str = "cpu") -> Tensor:
    """Return a few stored samples as the batch that a network takes."""
    samples = Rows.of(x)
    return samples.kind.network_input(as_tensor(samples.whole()).to(device))


def fits_on(device: torch.device, size: int) -> bool:
    """Return whether data of `size` bytes may be held on the device for the whole training."""
    if device.type != "cuda":
        return size <= rows.RESIDENT_BYTES
    return size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


def _resident(x: Rows, device: torch.device) -> Tensor | None:
    """Return all samples as a tensor on the device, or None if they do not fit there."""
    return as_tensor(x.whole()).to(device) if fits_on(device, x.nbytes) else None


@dataclass(frozen=True)
class _PlannedDraws:
    """These draws are one batch's part of the random numbers that were drawn for a whole epoch."""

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
    """These draws come from torch's generator, at the moment when they are needed."""

    recipe: Recipe
    count: int
    device: torch.device

    def shifts_and_flips(self) -> tuple[Tensor, Tensor]:
        shift = self.recipe.shift
        shifts = torch.randint(-shift, shift + 1, (self.count, 2), device=self.device)
        flips = torch.randint(2 if self.recipe.flip else 1, (self.count,), device=self.device)
        return shifts, flips.bool()

    def centres(self) -> Tensor:
        return torch.rand(self.count, 2, device=self.device)


class Batches:
    """This class serves the shuffled and augmented batches of each epoch.

    An epoch's batches depend only on the seed and the epoch's number, so training can resume.
    """

    def __init__(
        self,
        x: Array | Rows,
        y: Array,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        auxiliary: Rows | None = None,
    ) -> None:
        self.recipe = recipe
        self.seed = seed
        self.device = device
        self.rows = Rows.of(x)
        self.auxiliary = auxiliary
        self.x = _resident(self.rows, device)
        self.outliers = _resident(auxiliary, device) if auxiliary else None
        self.y = as_tensor(y).long().to(device)
        self.size = min(recipe.batch_size, len(x))
        self.per_epoch = len(x) // self.size

    def epoch(self, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the samples and the labels of each full batch of an epoch."""
        order, *augmentation = self._plan(epoch)
        indices = torch.from_numpy(order).to(self.device)
        shifts, flips, centres = (torch.from_numpy(plan).to(self.device) for plan in augmentation)
        labels = self.y.index_select(0, indices)
        starts = range(0, self.per_epoch * self.size, self.size)
        for start, x in zip(starts, self._fetched(order, indices, starts), strict=True):
            draws = _PlannedDraws(shifts, flips, centres, start, self.size)
            x = self.rows.kind.training_input(x, self.recipe, epoch, draws)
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

    def _plan(self, epoch: int) -> tuple[Array, Array, Array, Array]:
        """Draw an epoch's order of the samples, and their shifts, flips and cut-out centres."""
        count = len(self.y)
        random = np.random.RandomState([self.seed, epoch])
        order = random.permutation(count)
        shifts = random.randint(-self.recipe.shift, self.recipe.shift + 1, (count, 2))
        centres = random.rand(count, 2).astype(np.float32)
        if self.recipe.flip:
            # Each sample is mirrored either in all even epochs or in all odd epochs.
            parities = np.random.RandomState(self.seed).randint(0, 2, count)
            flips = parities[order] == epoch % 2
        else:
            flips = np.zeros(count, bool)
        return order, shifts, flips, centres

    def _fetched(self, order: Array, indices: Tensor, starts: range) -> Iterator[Tensor]:
        """Yield the stored samples of each batch, on the device.

        `indices` is a copy of `order` on the device.
        """
        if self.x is not None:
            for start in starts:
                yield self.x.index_select(0, indices.narrow(0, start, self.size))
            return
        for batch in self.rows.batches([order[start : start + self.size] for start in starts]):
            x = as_tensor(batch)
            if self.device.type == "cuda":
                yield x.pin_memory().to(self.device, non_blocking=True)
            else:
                # Without pinned memory, a copy that does not block may read freed data on an Apple
                # GPU. See pytorch/pytorch#139550.
                yield x.to(self.device)
