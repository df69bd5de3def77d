"""Keep out of a model the head that a probe has replaced.

Those weights were never fitted to the model's classes. A library would load them without
complaint, and give wrong labels.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.numpy

if TYPE_CHECKING:
    from torch import Tensor, nn

_PROBE = "probe.weight"


def file_without(network_file: Path, heads: Sequence[str]) -> bytes:
    """Return the content of a network's file, without the `heads` of any backbone with a probe."""
    tensors = safetensors.numpy.load_file(network_file)
    adapters = [name.removesuffix(_PROBE) for name in tensors if f".{name}".endswith(f".{_PROBE}")]
    return safetensors.numpy.save(_without(tensors, adapters, heads))


def emptied(network: "nn.Module", state: "dict[str, Tensor]") -> "dict[str, Tensor]":
    """Turn the replaced heads into zeros that no file holds, and return the state without them.

    A head must still run, because its input is the embedding.
    """
    from osr_bench.backbones.adapter import Adapter

    for path, adapter in network.named_modules():
        if isinstance(adapter, Adapter) and adapter.probe:
            for head in adapter.anatomy.heads:
                _empty(adapter.model.get_submodule(head))
            state = _without(state, [f"{path}." if path else ""], adapter.anatomy.heads)
    return state


def _without(tensors: dict[str, Any], adapters: list[str], heads: Sequence[str]) -> dict[str, Any]:
    prefixes = tuple(f"{adapter}model.{head}." for adapter in adapters for head in heads)
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(prefixes)}


def _empty(head: "nn.Module") -> None:
    for layer in head.modules():
        tensors = [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]
        for name, tensor in tensors:
            delattr(layer, name)
            layer.register_buffer(name, tensor.new_zeros(tensor.shape), persistent=False)
