"""Convert tensors to and from the content of a safetensors file."""

from collections.abc import Mapping

import safetensors.torch
from torch import Tensor


def encode(tensors: Mapping[str, Tensor]) -> bytes:
    # The tensors are cloned, since safetensors refuses channels-last and shared tensors.
    plain = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    return safetensors.torch.save(plain)


def decode(content: bytes) -> dict[str, Tensor]:
    return safetensors.torch.load(content)
