"""Run a trained network over many samples."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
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
MIN_PIECE = 32  # samples that are read at once
BATCH_VALUES = {"cpu": 200_000, "cuda": 6_400_000, "mps": 1_600_000}  # input values in a batch
# The CPU's kernels repay reading their filters with this many images, if they fit these values.
KERNEL_BATCH, KERNEL_VALUES = 16, 3_200_000


class MomentStore(Protocol):
    wanted: bool

    def of(self, x: Rows, compute: Callable[[Rows], list[Array]]) -> list[Array]: ...

    def keep(self, x: Rows, layers: list[Array]) -> None: ...


class FrozenNetwork(nn.Module):
    """A trained network (`module`) in evaluation mode, with BatchNorm folded where it can be.

    Attributes:
        padded: Whether short batches are filled up. Kernels round differently at other batch
            sizes, and a sample's recorded numbers must not depend on its place in its set.
        evidence: Gives real outputs, against which the head is checked.
        moment_store: Holds the inner layers' moments that the runs on this network share.
    """

    def __init__(self, module: nn.Module, hardware: Hardware, *, mirror_average: bool) -> None:
        super().__init__()
        for layer in list(module.eval().modules()):
            if isinstance(layer, ConvUnit):
                layer.fold()
        self.module = to_device(module, hardware.device).requires_grad_(False)
        self.hardware, self.mirror_average = hardware, mirror_average
        self.padded = True
        self._takes_one_sample: bool | None = None
        self._shortcuts: dict[torch.Size, shortcuts.Shortcuts | None] = {}
        self.evidence: Callable[[], dict[str, Array]] | None = None
        self.moment_store: MomentStore | None = None
        self.eval()

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self._once(x)
        if self.mirror_average:
            mirrored = self._once(x.flip(3))
            outputs = {name: (value + mirrored[name]) / 2 for name, value in outputs.items()}
        return outputs

    def takes_one_sample(self, sample: Tensor) -> bool:
        """Whether a batch may hold a single sample. The first such batch is the trial."""
        if self._takes_one_sample is None:
            self._takes_one_sample = independence.takes_one_sample(self, sample)
        return self._takes_one_sample

    def with_layers(self, x: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        """One pass, without mirror averaging: its outputs, and those of the inner layers."""
        maps: list[Tensor] = []
        self._shortcuts_for(x)  # before the hooks, which would see its trial passes

        def keep(layer: nn.Module, inputs: object, output: Tensor) -> None:
            maps.append(self._readers[layer](output))

        with ExitStack() as hooks:
            for layer in self._readers:
                hooks.enter_context(layer.register_forward_hook(keep))
            return self._once(x), maps

    @cached_property
    def _readers(self) -> dict[nn.Module, Callable[[Tensor], Tensor]]:
        if isinstance(self.module, Adapter):
            return self.module.readers()
        return dict.fromkeys(inner_layers(self.module), Tensor.float)

    def layer_statistics(self, x: Array | Rows, reduce: Callable[[list[Tensor]], Tensor]) -> Array:
        if not (self.moment_store and self.moment_store.wanted):
            return np.asarray(self.map_batches(x, lambda one: reduce(self.with_layers(one)[1])))

        def with_moments(batch: Tensor) -> dict[str, Tensor]:
            layers = self.with_layers(batch)[1]
            return _moments(layers) | {"reduced": reduce(layers)}

        *moments, reduced = cast(Outputs, self.map_batches(x, with_moments)).values()
        self.moment_store.keep(Rows.of(x), moments)
        return reduced

    def layer_moments(self, x: Array | Rows) -> list[Array]:
        def passed(rows: Rows) -> list[Array]:
            found = self.map_batches(rows, lambda batch: _moments(self.with_layers(batch)[1]))
            return list(cast(Outputs, found).values())

        return self.moment_store.of(Rows.of(x), passed) if self.moment_store else passed(Rows.of(x))

    def map_batches(
        self, x: Array | Rows, compute: Callable[[Tensor], Any], *, gradients: bool = False
    ) -> Array | Outputs:
        """A small step along a gradient would be lost in bfloat16's rounding of the input."""

        def named(batch: Tensor) -> dict[str, Tensor]:
            found = compute(batch)
            found = found if isinstance(found, dict) else {"": found}
            if not all(
                isinstance(v, Tensor) and v.shape[:1] == batch.shape[:1] for v in found.values()
            ):
                raise TypeError("`compute` must return tensors with a row for each sample.")
            return found

        usual = self.hardware
        self.hardware = replace(usual, bfloat16=usual.bfloat16 and not gradients)
        try:
            with progress.track("passing the samples", len(x)) as advance:
                found = _gathered(by_batch(self, x, named, gradients=gradients), len(x), advance)
        finally:
            self.hardware = usual
        return found.get("", found)

    def linear_head(self) -> tuple[Array, Array]:
        head = last_layer(self.module)
        if self.evidence:
            outputs = self.evidence()
            sanity.check_head(*head, outputs["embeddings"], outputs["logits"])
        return head

    def _once(self, x: Tensor) -> dict[str, Tensor]:
        found = self._shortcuts_for(x)
        with self.hardware.autocast(), found.taken() if found else nullcontext():
            return self._plain(x)

    def _shortcuts_for(self, x: Tensor) -> shortcuts.Shortcuts | None:
        """In bfloat16, folding would move the presets' numbers, so only users' models get it."""
        if not library.is_eager(x):
            return None
        if x.shape[1:] not in self._shortcuts:
            recipe = self.module.recipe if isinstance(self.module, Adapter) else None
            is_users = recipe is not None and bool(recipe.weights or not recipe.is_built_in)
            fold = is_users or not self.hardware.bfloat16
            with torch.autocast(self.hardware.device.type, enabled=False):
                found = shortcuts.find(self.module, self._plain, x, fold=fold)
            self._shortcuts[x.shape[1:]] = found
        return self._shortcuts[x.shape[1:]]

    def _plain(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self.module(x)
        return {name: value.float() for name, value in checked_outputs(outputs).items()}


def _moments(layers: list[Tensor]) -> dict[str, Tensor]:
    found = {}
    for at, layer in enumerate(layers):
        maps = layer if layer.ndim == 4 else layer.flatten(1)[..., None, None]
        mean = maps.mean((2, 3))
        deviation = (maps.square().mean((2, 3)) - mean**2).clamp(min=0).sqrt()
        found[str(at)] = torch.cat([mean, deviation], 1)
    return found


def batch_size(network: FrozenNetwork, x: Array | Rows) -> int:
    """A power of two that depends on the size at which samples are seen, not on their number."""
    side = network.module.recipe.input_size if isinstance(network.module, Adapter) else None
    kind, values = network.hardware.device.type, 3 * side**2 if side else math.prod(x.shape[1:])
    fitting = BATCH_VALUES.get(kind, BATCH_VALUES["cpu"]) // values
    if kind == "cpu" and not network.hardware.bfloat16:
        fitting = max(fitting, min(KERNEL_VALUES // values, KERNEL_BATCH))
    return 1 << (min(max(fitting, 4), 256 if kind == "cpu" else 2048).bit_length() - 1)


def extract(network: FrozenNetwork, x: Array | Rows, label: str = "extracting") -> Outputs:
    """The network's outputs for every sample, in memory."""
    with progress.track(label, len(x)) as advance:
        return _gathered(by_batch(network, x), len(x), advance)


def by_batch(
    network: FrozenNetwork, x: Array | Rows, call: Call | None = None, *, gradients: bool = False
) -> Iterator[Outputs]:
    """The outputs of `call`, or of the network. Out of GPU memory, the batch is halved."""
    samples, size = Rows.of(x), batch_size(network, x)
    step = max(size, MIN_PIECE)
    for piece in samples.batches([slice(at, at + step) for at in range(0, len(x), step)]):
        while len(piece):
            try:
                with torch.inference_mode(not gradients):
                    outputs = _passed(network, call or network, samples.kind, piece[:size], size)
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                size //= 2
                continue
            piece = piece[size:]
            yield outputs


def _passed(network: FrozenNetwork, call: Call, kind: SampleKind, x: Array, size: int) -> Outputs:
    batch = np.zeros((size if network.padded else len(x), *x.shape[1:]), x.dtype)
    batch[: len(x)] = x
    given = kind.network_input(as_tensor(batch).to(network.hardware.device))
    if len(given) == 1 and not network.takes_one_sample(given):
        given = torch.cat([given, given])
    outputs = call(given.requires_grad_(torch.is_grad_enabled()))
    return {k: value[: len(x)].float().numpy(force=True).copy() for k, value in outputs.items()}


def _gathered(batches: Iterable[Outputs], count: int, advance: Callable[[int], None]) -> Outputs:
    result, start = Outputs(), 0
    for batch in batches:
        for name, values in batch.items():
            if name not in result:
                result[name] = np.empty((count, *values.shape[1:]), np.float32)
            result[name][start : start + len(values)] = values
        start += len(values)
        advance(len(values))
    return result
