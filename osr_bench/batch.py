"""The tensors that a method's `predict_batch` reads, in a run and in an exported graph alike."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor, nn

Reduce = Callable[[list["Tensor"]], "Tensor"]


class Constants:
    """The arrays that all the batches of one method share. Each is moved to a device only once."""

    def __init__(self, network: Callable[[], nn.Module]) -> None:
        self._network = network
        self._on_devices: dict[tuple[int, str], Tensor] = {}

    @cached_property
    def head(self) -> tuple[NDArray[Any], NDArray[Any]]:
        from osr_bench.networks import last_layer

        weight, bias = last_layer(self._network())
        return weight.astype(np.float32), bias.astype(np.float32)

    def tensor(self, array: NDArray[Any], device: str) -> Tensor:
        import torch

        key = id(array), device
        if key in self._on_devices:
            return self._on_devices[key]
        tensor = torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)
        if device != "cpu":
            self._on_devices[key] = tensor
            weakref.finalize(array, self._on_devices.pop, key)
        return tensor


@dataclass(frozen=True)
class Batch:
    """The network's outputs for some samples, as tensors on one device.

    Attributes:
        outputs: The network's outputs by name, each with a row per sample.
        layer_statistics: A function that takes `reduce`, and returns what `reduce` makes of the
            list of the inner layers' outputs. `reduce` must return a row per sample.
        layer_moments: A function that returns a tensor for each inner layer. A sample's row holds
            the channels' means, and then their standard deviations.
        device: The device of the tensors.
    """

    outputs: Mapping[str, Tensor]
    layer_statistics: Callable[[Reduce], Tensor] = field(repr=False)
    layer_moments: Callable[[], list[Tensor]] = field(repr=False)
    device: str
    _constants: Constants = field(repr=False)

    @property
    def logits(self) -> Tensor:
        """Return the network's logits, with a row per sample and a column per known class."""
        return self.outputs["logits"]

    @property
    def embeddings(self) -> Tensor:
        """Return the input of the network's last layer, with a row per sample."""
        if "embeddings" not in self.outputs:
            raise KeyError("The method reads embeddings, and this network gives none.")
        return self.outputs["embeddings"]

    @property
    def head(self) -> tuple[Tensor, Tensor]:
        """Return the W and b of the backbone's head, such that logits = embeddings @ W.T + b."""
        weight, bias = self._constants.head
        return self.tensor(weight), self.tensor(bias)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """Return a fitted array as a tensor on the batch's device. Do not write to that tensor.

        Args:
            array: An array that does not depend on the samples. Its type is kept.
        """
        return self._constants.tensor(array, self.device)


class CopiedRows(Mapping[str, "Tensor"]):
    """Some rows of read-only arrays, which are copied into tensors when they are first read."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], rows: slice, device: str) -> None:
        self._arrays, self._rows, self._device = arrays, rows, device
        self._tensors: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        import torch

        if name not in self._tensors:
            copy = self._arrays[name][self._rows].copy()
            self._tensors[name] = torch.from_numpy(copy).to(self._device)
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


def scoring_device(network_device: str) -> str:
    """Return the device of a method's batches. An Apple GPU lacks the float64 that scores need."""
    return "cpu" if network_device.startswith("mps") else network_device
