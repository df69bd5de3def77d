"""Find the exact nearest neighbours among unit-length embeddings."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.tensors import lengths

if TYPE_CHECKING:
    from torch import Tensor

MAX_GROUP = 64  # A group of the shortlist has at most this many columns.
BLOCK = 1 << 22  # About this many similarities are held at once.
MIN_ROWS = 256  # A block with fewer rows would read a large bank again for too little work.


def unit_length(x: Array) -> Array:
    """Return each row divided by its length, in float32."""
    length = np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return np.asarray(x / np.maximum(length, 1e-12), np.float32)


def _shortlist(products: Tensor, k: int) -> Tensor:
    """Return a narrower matrix that still holds each row's k largest products.

    The columns are divided into groups. A row's k largest products lie in the k groups with the
    largest maxima, or in the columns that are left over.
    """
    import torch

    group_size = min(math.isqrt(products.shape[1] // k), MAX_GROUP)
    if group_size < 4:
        return products
    n_grouped = products.shape[1] // group_size * group_size
    groups = products[:, :n_grouped].unflatten(1, (group_size, -1))
    best_groups = groups.amax(1, keepdim=True).topk(k, sorted=False).indices
    candidates = groups.gather(2, best_groups.expand(-1, group_size, -1)).flatten(1)
    return torch.cat([candidates, products[:, n_grouped:]], 1)


def largest_products(x: Tensor, bank: Tensor, k: int) -> Tensor:
    """Return each normalised row's k largest products with the bank, in any order."""
    import torch

    def of_block(block: Tensor) -> Tensor:
        return _shortlist(block @ bank.T, k).topk(k, sorted=False).values

    directions = (x / lengths(x)[:, None]).float()
    if torch.compiler.is_exporting():  # A graph cannot loop over a batch whose size is free.
        return of_block(directions)
    blocks = directions.split(max(BLOCK // len(bank), MIN_ROWS))
    return torch.cat([of_block(block) for block in blocks])


def kth_distance(x: Tensor, bank: Tensor, k: int) -> Tensor:
    """Return the distance from each normalised row to its k-th nearest unit vector in `bank`."""
    similarity = largest_products(x, bank, min(k, len(bank))).amin(1).double()
    return (2 - 2 * similarity).clamp(min=0).sqrt()
