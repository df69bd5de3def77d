"""Cached outputs as tensors, for the methods whose arithmetic repays a GPU."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from osr_bench.method import Array

if TYPE_CHECKING:
    from torch import Tensor


def on(device: str, array: Array) -> Tensor:
    """In float32. On the CPU it shares the array's memory, so it must not be written to."""
    import torch

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array).to(device, torch.float32)
