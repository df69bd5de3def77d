"""Exact search among unit-length embeddings."""

import numpy as np

from osr_bench.method import Array
from osr_bench_methods.tensors import on

BLOCK = 1 << 22  # similarities held at once
MIN_ROWS = 256  # fewer would read a large bank again for too little work


def unit(x: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return np.asarray(x / np.maximum(lengths, 1e-12), np.float32)


def largest_products(x: Array, bank: Array, k: int, device: str = "cpu") -> tuple[Array, Array]:
    """The least and the mean of the k largest products of each normalised row with the bank."""
    import torch

    rows, stored, found = max(BLOCK // len(bank), MIN_ROWS), on(device, bank), []
    for block in on(device, unit(x)).split(rows):
        products = block @ stored.T
        if products.is_cpu:  # NumPy's selection is several times faster there
            products.numpy().partition(-k, axis=1)
            top = products[:, -k:]
        else:
            top = products.topk(k, sorted=False).values
        found.append(torch.stack([top.amin(1), top.mean(1)]))
    least, mean = torch.cat(found, 1).cpu().double().numpy()
    return least, mean


def kth_distance(x: Array, bank: Array, k: int, device: str = "cpu") -> Array:
    """`bank` holds unit vectors."""
    similarity, _ = largest_products(x, bank, min(k, len(bank)), device)
    return np.asarray(np.sqrt(np.maximum(2 - 2 * similarity, 0)))
