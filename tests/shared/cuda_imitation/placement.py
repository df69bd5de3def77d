"""Keep track of which tensors and generators are on the imitated GPU.

The mark is on a tensor's storage, so views, `detach` and `Parameter` keep it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

GPU = torch.device("cuda", 0)
_TorchGenerator = torch.Generator


def names_gpu(device: torch.device | str | int) -> bool:
    """Return whether a `device` argument means the GPU, and refuse a second GPU."""
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return device.type == "cuda"


def is_on_gpu(tensor: Tensor) -> bool:
    try:
        return hasattr(tensor.untyped_storage(), "is_on_imitated_gpu")
    except NotImplementedError:  # Sparse tensors, for example, have no storage.
        return False


def put_on_gpu(result: Any) -> Any:
    """Mark every tensor in a function's result as being on the GPU, and return the result."""
    for tensor in tensors_in([result]):
        tensor.untyped_storage().is_on_imitated_gpu = True
    return result


def tensors_in(values: Iterable[object]) -> list[Tensor]:
    """Return the tensors among these values, and those in nested lists and tuples."""
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, list | tuple):
            tensors += tensors_in(value)
    return tensors


class _AnyGenerator(type(_TorchGenerator)):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _TorchGenerator)


class Generator(_TorchGenerator, metaclass=_AnyGenerator):
    """This class replaces `torch.Generator`. It draws on the CPU, whichever device it reports."""

    device = None  # This line hides the read-only property of torch's class.

    def __new__(cls, device: torch.device | str = "cpu") -> "Generator":
        return super().__new__(cls)

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
