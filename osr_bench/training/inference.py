"""Run a trained network over many samples."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from osr_bench import progress
from osr_bench.dataset import Array
from osr_bench.layers import ConvUnit
from osr_bench.networks import inner_layers
from osr_bench.training.batches import as_tensor, to_input
from osr_bench.training.hardware import Hardware
from osr_bench.training.loop import to_device

BATCH_VALUES = {"cpu": 200_000, "cuda": 6_400_000, "mps": 1_600_000}  # input values in a batch


class FrozenNetwork(nn.Module):
    """A trained network (`module`) in evaluation mode, with BatchNorm folded where it can be."""

    def __init__(self, module: nn.Module, hardware: Hardware, *, mirror_average: bool) -> None:
        super().__init__()
        for layer in list(module.eval().modules()):
            if isinstance(layer, ConvUnit):
                layer.fold()
        self.module = to_device(module, hardware.device).requires_grad_(False)
        self.hardware, self.mirror_average = hardware, mirror_average
        self.eval()

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self._once(x)
        if self.mirror_average and x.ndim == 4:
            mirrored = self._once(x.flip(3))
            outputs = {name: (value + mirrored[name]) / 2 for name, value in outputs.items()}
        return outputs

    def layer_statistics(self, x: Array, reduce: Callable[[list[Tensor]], Tensor]) -> Array:
        maps: list[Tensor] = []

        def probe(batch: Tensor) -> dict[str, Tensor]:
            maps.clear()
            self._once(batch)
            return {"statistics": reduce(maps)}

        with ExitStack() as hooks:
            for layer in inner_layers(self.module):
                hooks.enter_context(
                    layer.register_forward_hook(lambda _, __, out: maps.append(out.float()))
                )
            return _batched(probe, x, self.hardware.device, "reading the layers")["statistics"]

    def _once(self, x: Tensor) -> dict[str, Tensor]:
        with self.hardware.autocast():
            outputs = self.module(x)
        if not isinstance(outputs, dict) or "logits" not in outputs:
            raise TypeError('In evaluation mode a network must return a dict that holds "logits".')
        return {name: value.float() for name, value in outputs.items()}


def batch_size(x: Array, device: torch.device) -> int:
    """A power of two that depends on the samples' shape, not on their number."""
    fitting = BATCH_VALUES.get(device.type, BATCH_VALUES["cpu"]) // x[0].size
    return 1 << (min(max(fitting, 4), 256 if device.type == "cpu" else 2048).bit_length() - 1)


def extract(network: FrozenNetwork, x: Array, label: str = "extracting") -> dict[str, Array]:
    """The network's outputs for every sample."""
    return _batched(network, x, network.hardware.device, label)


@torch.inference_mode()
def _batched(
    network: Callable[[Tensor], dict[str, Tensor]], x: Array, device: torch.device, label: str
) -> dict[str, Array]:
    """Out of GPU memory, the batch is halved.

    Short batches are padded: kernels round differently at other batch sizes, and one image alone
    must get the very numbers that it got in evaluation.
    """
    size, start = batch_size(x, device), 0
    result: dict[str, Array] = {}
    with progress.track(label, len(x)) as advance:
        while start < len(x):
            count = min(size, len(x) - start)
            batch = np.zeros((size, *x.shape[1:]), x.dtype)
            batch[:count] = x[start : start + count]
            try:
                outputs = network(to_input(as_tensor(batch).to(device)))
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                size //= 2
                continue
            for name, value in outputs.items():
                if name not in result:
                    result[name] = np.empty((len(x), *value.shape[1:]), np.float32)
                result[name][start : start + count] = value[:count].cpu().numpy()
            start += count
            advance(count)
    return result
