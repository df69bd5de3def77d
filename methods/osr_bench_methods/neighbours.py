"""Exact search among unit-length embeddings."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.tensors import on

if TYPE_CHECKING:
    from torch import Tensor

MAX_GROUP = 64
BLOCK = 1 << 22  # similarities held at once
MIN_ROWS = 256  # fewer would read a large bank again for too little work


def unit(x: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return np.asarray(x / np.maximum(lengths, 1e-12), np.float32)


def _shortlist(products: Tensor, k: int) -> Tensor:
    """Fewer columns with each row's k largest, which lie in the k groups with the best maxima."""
    import torch

    size = min(math.isqrt(products.shape[1] // k), MAX_GROUP)
    if size < 4:
        return products
    grouped = products.shape[1] // size * size
    groups = products[:, :grouped].unflatten(1, (size, -1))
    best = groups.amax(1, keepdim=True).topk(k, sorted=False).indices
    return torch.cat(
        [groups.gather(2, best.expand(-1, size, -1)).flatten(1), products[:, grouped:]], 1
    )


def largest_products(x: Array, bank: Array, k: int, device: str = "cpu") -> tuple[Array, Array]:
    """The least and the mean of the k largest products of each normalised row with the bank."""
    import torch

    rows, stored, found = max(BLOCK // len(bank), MIN_ROWS), on(device, bank), []
    for block in on(device, unit(x)).split(rows):
        top = _shortlist(block @ stored.T, k).topk(k, sorted=False).values
        found.append(torch.stack([top.amin(1), top.mean(1)]))
    least, mean = torch.cat(found, 1).cpu().double().numpy()
    return least, mean


def kth_distance(x: Array, bank: Array, k: int, device: str = "cpu") -> Array:
    """`bank` holds unit vectors."""
    similarity, _ = largest_products(x, bank, min(k, len(bank)), device)
    return np.asarray(np.sqrt(np.maximum(2 - 2 * similarity, 0)))
