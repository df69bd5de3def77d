"""Tensors in safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from osr_bench import progress
from osr_bench.files import publish


def save(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # Cloned, since safetensors refuses channels-last and shared tensors.
    plain = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    publish(path, safetensors.torch.save(plain))


def load(path: Path) -> dict[str, Tensor] | None:
    """None if the file is missing or damaged."""
    try:
        return safetensors.torch.load(path.read_bytes())
    except FileNotFoundError:
        return None
    except safetensors.SafetensorError:
        progress.warn(f"{path} is damaged and will not be used.")
        return None


def within(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
