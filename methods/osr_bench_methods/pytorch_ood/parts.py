"""Present the backbone and the data in the pieces that pytorch-ood's detectors ask for."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from osr_bench.method import Inputs
from osr_bench.networks import inner_layers, last_layer
from osr_bench.samples.kind import SampleKind

BATCH = 128


def linear_head(network: nn.Module) -> nn.Linear:
    """Return a frozen copy of the network's last layer."""
    weight, bias = last_layer(network)
    head = nn.Linear(weight.shape[1], len(weight), device="meta")
    head.weight = nn.Parameter(torch.tensor(weight).float(), requires_grad=False)
    head.bias = nn.Parameter(torch.tensor(bias).float(), requires_grad=False)
    return head


class OneOutput(nn.Module):
    """A network that returns only one of another network's outputs, such as its logits."""

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network = network
        self.name = name
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # The weights are frozen, so the graph must start here.
            x = x.requires_grad_()
        output: Tensor = self.network(x)[self.name]
        return output


class Replay:
    """A stand-in for a network that is a chain of layers and a head.

    The first link of the chain runs the whole network. The later links and the head ignore their
    input, and return what that pass computed.
    """

    def __init__(self, network: Any) -> None:
        self.network = network
        self.maps: list[Tensor] = []
        self.logits = torch.empty(0)

    def links(self) -> list[Callable[[Tensor], Tensor]]:
        return [partial(self._link, index) for index in range(len(inner_layers(self.network)))]

    def head(self, last_map: Tensor) -> Tensor:
        return self.logits

    def _link(self, index: int, x: Tensor) -> Tensor:
        if index == 0:
            outputs, self.maps = self.network.with_layers(x)
            self.logits = outputs["logits"]
        return self.maps[index]


class LastMap:
    """A stand-in for a network that is cut in two after its last inner layer."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.layer = inner_layers(network)[-1]
        self.x = torch.empty(0)

    def before(self, x: Tensor) -> Tensor:
        """Return the last inner layer's map, and remember the batch for `after`."""
        self.x = x
        last: Tensor = self.network.with_layers(x)[1][-1]
        return last.contiguous()

    def after(self, changed: Tensor) -> Tensor:
        """Run the remembered batch again with `changed` as its last map, and return the logits."""

        def swap(layer: nn.Module, inputs: Any, output: Any) -> Tensor:
            if not isinstance(output, Tensor) or output.shape != changed.shape:
                raise ValueError("The backbone's last layer must give a map with channels first.")
            return changed

        with self.layer.register_forward_hook(swap):
            logits: Tensor = self.network.with_layers(self.x)[0]["logits"]
        return logits


class Loader:
    """A data loader of labelled batches, in the form that the network takes."""

    def __init__(self, inputs: Inputs, kind: SampleKind) -> None:
        self.rows = inputs.rows
        self.y = torch.tensor(inputs.y)
        self.kind = kind

    def __len__(self) -> int:
        return math.ceil(len(self.y) / BATCH)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        slices = [slice(start, start + BATCH) for start in range(0, len(self.y), BATCH)]
        for x, y in zip(self.rows.batches(slices), self.y.split(BATCH), strict=True):
            yield self.kind.network_input(torch.tensor(x)), y
