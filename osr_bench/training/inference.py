"""Run a trained network over many samples."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from osr_bench.backbones import independence, sanity
from osr_bench.backbones.adapter import Adapter
from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.layers import ConvUnit
from osr_bench.networks import inner_layers, last_layer
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows
from osr_bench.training import shortcuts
from osr_bench.training.batches import as_tensor
from osr_bench.training.hardware import Hardware
from osr_bench.training.kernels import library
from osr_bench.training.trainer import checked_outputs, to_device

Outputs = dict[str, Array]
Call = Callable[[Tensor], dict[str, Tensor]]
MIN_PIECE = 32  # At least this many samples are read at once.
# A batch holds at most this many input values on each type of device.
BATCH_VALUES = {"cpu": 200_000, "cuda": 6_400_000, "mps": 1_600_000}
# The CPU's kernels need KERNEL_BATCH images to repay reading their filters. A batch grows towards
# that size, up to KERNEL_VALUES input values.
KERNEL_BATCH = 16
KERNEL_VALUES = 3_200_000


class MomentStore(Protocol):
    """A moment store shares the inner layers' moments between the runs on one network.

    Attributes:
        wanted: Whether the store takes new moments.
    """

    wanted: bool

    def get_or_compute(self, x: Rows, compute: Callable[[Rows], list[Array]]) -> list[Array]:
        """Return the moments of `x`, and call `compute` for the samples that the store lacks."""

    def store(self, x: Rows, layers: list[Array]) -> None:
        """Store the moments of `x`, if they are wanted."""


class FrozenNetwork(nn.Module):
    """This class runs a trained network in evaluation mode, with BatchNorm folded where possible.

    It computes in float32, however it was trained. Scores in bfloat16 would differ from one machine
    to the next, and a threshold would not hold for an export.

    Attributes:
        module: The trained network.
        padded: Whether short batches are filled up. Kernels round differently at other batch
            sizes, and a sample's recorded numbers must not depend on its place in its set.
        validation_outputs: A function that returns real outputs, against which the head is checked.
        moment_store: The inner layers' moments that the runs on this network share.
    """

    def __init__(self, module: nn.Module, hardware: Hardware, *, mirror_average: bool) -> None:
        super().__init__()
        for layer in list(module.eval().modules()):
            if isinstance(layer, ConvUnit):
                layer.fold()
        self.module = to_device(module, hardware.device).requires_grad_(False)
        self.hardware = hardware
        self.mirror_average = mirror_average
        self.padded = True
        self._takes_one_sample: bool | None = None
        self._shortcuts: dict[torch.Size, shortcuts.Shortcuts | None] = {}
        self.validation_outputs: Callable[[], dict[str, Array]] | None = None
        self.moment_store: MomentStore | None = None
        self.eval()

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return self._averaged(self._single_pass(x), x)

    def averaged_with_layers(self, x: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Return what `forward` returns, and the inner layers' maps of `with_layers`."""
        outputs, maps = self.with_layers(x)
        return self._averaged(outputs, x), maps

    def _averaged(self, outputs: dict[str, Tensor], x: Tensor) -> dict[str, Tensor]:
        """Average the outputs for `x` with those for its mirror images, if the recipe says so."""
        if not self.mirror_average:
            return outputs
        mirrored = self._single_pass(x.flip(3))
        return {name: (value + mirrored[name]) / 2 for name, value in outputs.items()}

    def takes_one_sample(self, sample: Tensor) -> bool:
        """Return whether a batch may hold a single sample, which the first call finds by trying."""
        if self._takes_one_sample is None:
            self._takes_one_sample = independence.takes_one_sample(self, sample)
        return self._takes_one_sample

    def with_layers(self, x: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Return the outputs and the inner layers' maps of one pass, without mirror averaging."""
        maps: list[Tensor] = []
        self._shortcuts_for(x)  # Search now, or the hooks would see the search's trial passes.

        def keep(layer: nn.Module, inputs: object, output: Tensor) -> None:
            maps.append(self._readers[layer](output))

        with ExitStack() as hooks:
            for layer in self._readers:
                hooks.enter_context(layer.register_forward_hook(keep))
            return self._single_pass(x), maps

    @cached_property
    def _readers(self) -> dict[nn.Module, Callable[[Tensor], Tensor]]:
        if isinstance(self.module, Adapter):
            return self.module.layer_readers()
        return dict.fromkeys(inner_layers(self.module), Tensor.float)

    def layer_statistics(self, x: Array | Rows, reduce: Callable[[list[Tensor]], Tensor]) -> Array:
        """Return `reduce` of the inner layers' maps, and store their moments if they are wanted."""
        if not (self.moment_store and self.moment_store.wanted):
            return np.asarray(self.map_batches(x, lambda batch: reduce(self.with_layers(batch)[1])))

        def with_moments(batch: Tensor) -> dict[str, Tensor]:
            _, layers = self.with_layers(batch)
            return moments_of(layers) | {"reduced": reduce(layers)}

        *moments, reduced = cast(Outputs, self.map_batches(x, with_moments)).values()
        self.moment_store.store(Rows.of(x), moments)
        return reduced

    def layer_moments(self, x: Array | Rows) -> list[Array]:
        """Return each inner layer's moments, and take from the store those that it holds."""

        def compute(rows: Rows) -> list[Array]:
            moments = self.map_batches(rows, lambda batch: moments_of(self.with_layers(batch)[1]))
            return list(cast(Outputs, moments).values())

        if self.moment_store:
            return self.moment_store.get_or_compute(Rows.of(x), compute)
        return compute(Rows.of(x))

    def map_batches(
        self, x: Array | Rows, compute: Callable[[Tensor], Any], *, gradients: bool = False
    ) -> Array | Outputs:
        """Apply `compute` to each batch, and return its rows as an array or a dict of arrays."""

        def compute_as_dict(batch: Tensor) -> dict[str, Tensor]:
            result = compute(batch)
            tensors = result if isinstance(result, dict) else {"": result}
            for tensor in tensors.values():
                if not isinstance(tensor, Tensor) or tensor.shape[:1] != batch.shape[:1]:
                    raise TypeError("`compute` must return tensors with a row for each sample.")
            return tensors

        with progress.track("passing the samples", len(x)) as advance:
            batches = by_batch(self, x, compute_as_dict, gradients=gradients)
            arrays = _gathered(batches, len(x), advance)
        return arrays.get("", arrays)  # A lone tensor was stored under the empty name.

    def linear_head(self) -> tuple[Array, Array]:
        """Return the head's weight and bias, after checking them against any real outputs."""
        head = last_layer(self.module)
        if self.validation_outputs:
            outputs = self.validation_outputs()
            sanity.check_head(*head, outputs["embeddings"], outputs["logits"])
        return head

    def _single_pass(self, x: Tensor) -> dict[str, Tensor]:
        usable_shortcuts = self._shortcuts_for(x)
        with usable_shortcuts.taken() if usable_shortcuts else nullcontext():
            return self._plain_pass(x)

    def _shortcuts_for(self, x: Tensor) -> shortcuts.Shortcuts | None:
        """Return the shortcuts for batches like `x`. They are sought once for each sample shape."""
        if self.hardware.has_tiny_images or not library.is_eager(x):
            return None
        shape = x.shape[1:]
        if shape not in self._shortcuts:
            with torch.autocast(self.hardware.device.type, enabled=False):
                self._shortcuts[shape] = shortcuts.find(self.module, self._plain_pass, x)
        return self._shortcuts[shape]

    def _plain_pass(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self.module(x)
        return {name: value.float() for name, value in checked_outputs(outputs).items()}


def moments_of(layers: list[Tensor]) -> dict[str, Tensor]:
    """Return, for each layer, the channels' means followed by their standard deviations."""
    moments = {}
    for index, layer in enumerate(layers):
        maps = layer if layer.ndim == 4 else layer.flatten(1)[..., None, None]
        mean = maps.mean((2, 3))
        deviation = (maps.square().mean((2, 3)) - mean**2).clamp(min=0).sqrt()
        moments[str(index)] = torch.cat([mean, deviation], 1)
    return moments


def batch_size(network: FrozenNetwork, x: Array | Rows) -> int:
    """Return the batch size for inference, which is a power of two.

    It depends on the size at which the network sees the samples, and never on their number.
    """
    side = network.module.recipe.input_size if isinstance(network.module, Adapter) else None
    sample_values = 3 * side**2 if side else math.prod(x.shape[1:])
    device_type = network.hardware.device.type
    size = BATCH_VALUES.get(device_type, BATCH_VALUES["cpu"]) // sample_values
    if device_type == "cpu":
        size = max(size, min(KERNEL_VALUES // sample_values, KERNEL_BATCH))
    largest = 256 if device_type == "cpu" else 2048
    size = min(max(size, 4), largest)
    return 1 << (size.bit_length() - 1)


def extract(network: FrozenNetwork, x: Array | Rows, label: str = "extracting") -> Outputs:
    """Return the network's outputs for every sample, as arrays in memory."""
    with progress.track(label, len(x)) as advance:
        return _gathered(by_batch(network, x), len(x), advance)


def by_batch(
    network: FrozenNetwork, x: Array | Rows, call: Call | None = None, *, gradients: bool = False
) -> Iterator[Outputs]:
    """Yield each batch's outputs, from `call` or else from the network.

    If the GPU runs out of memory, the batch size is halved.
    """
    samples = Rows.of(x)
    size = batch_size(network, x)
    piece_size = max(size, MIN_PIECE)
    for piece in samples.batches(
        [slice(start, start + piece_size) for start in range(0, len(x), piece_size)]
    ):
        while len(piece):
            try:
                with torch.inference_mode(not gradients):
                    outputs = _run_batch(network, call or network, samples.kind, piece[:size], size)
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                size //= 2
                continue
            piece = piece[size:]
            yield outputs


def _run_batch(
    network: FrozenNetwork, call: Call, kind: SampleKind, x: Array, size: int
) -> Outputs:
    """Return the outputs of `call` for one batch, which may be padded to `size` on the way."""
    batch = np.zeros((size if network.padded else len(x), *x.shape[1:]), x.dtype)
    batch[: len(x)] = x
    inputs = kind.network_input(as_tensor(batch).to(network.hardware.device))
    if len(inputs) == 1 and not network.takes_one_sample(inputs):
        inputs = torch.cat([inputs, inputs])
    outputs = call(inputs.requires_grad_(torch.is_grad_enabled()))
    return {
        name: value[: len(x)].float().numpy(force=True).copy() for name, value in outputs.items()
    }


def _gathered(batches: Iterable[Outputs], count: int, advance: Callable[[int], None]) -> Outputs:
    """Join the batches' outputs into arrays of `count` rows."""
    result: Outputs = {}
    start = 0
    for batch in batches:
        for name, values in batch.items():
            if name not in result:
                result[name] = np.empty((count, *values.shape[1:]), np.float32)
            result[name][start : start + len(values)] = values
        start += len(values)
        advance(len(values))
    return result
