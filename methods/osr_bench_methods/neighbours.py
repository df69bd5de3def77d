"""Find the exact nearest neighbours among unit-length embeddings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.tensors import at_label, lengths

if TYPE_CHECKING:
    from torch import Tensor

MAX_GROUP = 64  # A group of the shortlist has at most this many columns.
BLOCK = 1 << 22  # About this many similarities are held at once.
MIN_ROWS = 256  # A block with fewer rows would read a large bank again for too little work.


def unit_length(x: Array) -> Array:
    """Return each row divided by its length, in float32."""
    length = np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return np.asarray(x / np.maximum(length, 1e-12), np.float32)


def _largest(products: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's k largest products and their columns, in any order.

    The columns are divided into groups. A row's k largest products lie in the k groups with the
    largest maxima, or in the columns that are left over. Only that shortlist is searched.
    """
    import torch

    width = products.shape[1]
    group_size = min(math.isqrt(width // k), MAX_GROUP)
    if group_size < 4:
        values, columns = products.topk(k, sorted=False)
        return values, columns
    n_groups = width // group_size
    n_grouped = n_groups * group_size
    groups = products[:, :n_grouped].unflatten(1, (group_size, n_groups))
    best_groups = groups.amax(1, keepdim=True).topk(k, sorted=False).indices
    candidates = groups.gather(2, best_groups.expand(-1, group_size, -1)).flatten(1)
    values, places = torch.cat([candidates, products[:, n_grouped:]], 1).topk(k, sorted=False)
    # The shortlist holds the first member of each of the k groups, then the second, and so on.
    in_a_group = places // k * n_groups + best_groups[:, 0].gather(1, places % k)
    left_over = places - group_size * k + n_grouped
    return values, torch.where(places < group_size * k, in_a_group, left_over)


def _directions(x: Tensor) -> Tensor:
    return (x / lengths(x)[:, None]).float()


def _in_blocks(of_block: Callable[[Tensor], Tensor], x: Tensor, bank: Tensor) -> Tensor:
    """Apply a function that compares rows with the bank to a block of the rows at a time."""
    import torch

    if torch.compiler.is_exporting():  # A graph cannot loop over a batch whose size is free.
        return of_block(x)
    return torch.cat([of_block(block) for block in x.split(max(BLOCK // len(bank), MIN_ROWS))])


def largest_products(x: Tensor, bank: Tensor, k: int) -> Tensor:
    """Return each normalised row's k largest products with the bank, in any order."""
    return _in_blocks(lambda block: _largest(block @ bank.T, k)[0], _directions(x), bank)


def kth_distance(x: Tensor, bank: Tensor, k: int) -> Tensor:
    """Return the distance from each normalised row to its k-th nearest unit vector in `bank`."""

    def of_block(block: Tensor) -> Tensor:
        products, columns = _largest(block @ bank.T, min(k, len(bank)))
        # The shortcut √(2 − 2 × product) would lose most digits of a small distance.
        return lengths(block - bank[at_label(columns, products.argmin(1))]).double()

    return _in_blocks(of_block, _directions(x), bank)
