"""Turn cached outputs into tensors, for the methods whose arithmetic repays a GPU."""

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
