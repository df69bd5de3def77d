"""Provide the small operations on tensors that several methods share."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from osr_bench.method import Array

if TYPE_CHECKING:
    from torch import Tensor


def as_tensor(array: Array, device: str = "cpu") -> Tensor:
    """Return an array as a float32 tensor on a device.

    On the CPU the tensor may share the array's memory, so it must not be written to.
    """
    import torch

    # Torch warns about arrays that are read-only, as cached outputs are.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array).to(device, torch.float32)


def at_label(values: Tensor, label: Tensor) -> Tensor:
    """Return the entry of each row of `values` that lies in the column `label`."""
    return values.gather(1, label[:, None])[:, 0]


def lengths(x: Tensor) -> Tensor:
    """Return the Euclidean length of each row. No length is 0, so each can divide."""
    return x.square().sum(1).sqrt().clamp(min=1e-12)
