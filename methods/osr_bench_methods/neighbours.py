"""Find the exact nearest neighbours among unit-length embeddings."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.tensors import as_tensor

if TYPE_CHECKING:
    from torch import Tensor

MAX_GROUP = 64  # A group of the shortlist has at most this many columns.
BLOCK = 1 << 22  # About this many similarities are held at once.
MIN_ROWS = 256  # A block with fewer rows would read a large bank again for too little work.


def unit_length(x: Array) -> Array:
    """Return each row divided by its length, in float32."""
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return np.asarray(x / np.maximum(lengths, 1e-12), np.float32)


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


def largest_products(x: Array, bank: Array, k: int, device: str = "cpu") -> tuple[Array, Array]:
    """Return the least and the mean of each normalised row's k largest products with the bank."""
    import torch

    block_rows = max(BLOCK // len(bank), MIN_ROWS)
    bank_tensor = as_tensor(bank, device)
    block_results = []
    for block in as_tensor(unit_length(x), device).split(block_rows):
        largest = _shortlist(block @ bank_tensor.T, k).topk(k, sorted=False).values
        block_results.append(torch.stack([largest.amin(1), largest.mean(1)]))
    least, mean = torch.cat(block_results, 1).cpu().double().numpy()
    return least, mean


def kth_distance(x: Array, bank: Array, k: int, device: str = "cpu") -> Array:
    """Return the distance from each normalised row to its k-th nearest unit vector in `bank`."""
    similarity, _ = largest_products(x, bank, min(k, len(bank)), device)
    return np.asarray(np.sqrt(np.maximum(2 - 2 * similarity, 0)))
