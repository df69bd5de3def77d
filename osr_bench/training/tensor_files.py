"""Tensors as the content of safetensors files."""

from collections.abc import Mapping

import safetensors.torch
from torch import Tensor


def encode(tensors: Mapping[str, Tensor]) -> bytes:
    # Cloned, since safetensors refuses channels-last and shared tensors.
    plain = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    return safetensors.torch.save(plain)


def decode(content: bytes) -> dict[str, Tensor]:
    return safetensors.torch.load(content)
