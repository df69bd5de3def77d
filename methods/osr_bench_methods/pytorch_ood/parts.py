"""Our backbone, in the pieces that pytorch-ood's detectors ask for."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from osr_bench.method import Inputs
from osr_bench.networks import inner_layers, last_layer

BATCH = 128


def linear_head(network: nn.Module) -> nn.Linear:
    weight, bias = (nn.Parameter(torch.tensor(a).float(), False) for a in last_layer(network))
    head = nn.Linear(weight.shape[1], len(weight), device="meta")
    head.weight, head.bias = weight, bias
    return head


class OneOutput(nn.Module):
    """The logits or the embeddings of a network."""

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # the weights are frozen, so the graph must start here
            x = x.requires_grad_()
        output: Tensor = self.network(x)[self.name]
        return output


class Replay:
    """Stands for a chain of layers and a head. The first link runs the whole network."""

    def __init__(self, network: Any) -> None:
        self.network, self.maps, self.logits = network, list[Tensor](), torch.empty(0)

    def links(self) -> list[Callable[[Tensor], Tensor]]:
        return [partial(self._link, index) for index in range(len(inner_layers(self.network)))]

    def head(self, last_map: Tensor) -> Tensor:
        return self.logits

    def _link(self, index: int, x: Tensor) -> Tensor:
        if not index:
            outputs, self.maps = self.network.with_layers(x)
            self.logits = outputs["logits"]
        return self.maps[index]


class LastMap:
    """Stands for the network before and after its last inner layer."""

    def __init__(self, network: Any) -> None:
        self.network, self.layer, self.x = network, inner_layers(network)[-1], torch.empty(0)

    def before(self, x: Tensor) -> Tensor:
        self.x = x
        last: Tensor = self.network.with_layers(x)[1][-1]
        return last.contiguous()

    def after(self, changed: Tensor) -> Tensor:
        def swap(layer: nn.Module, inputs: Any, output: Any) -> Tensor:
            if not isinstance(output, Tensor) or output.shape != changed.shape:
                raise ValueError("The backbone's last layer must give a map with channels first.")
            return changed

        with self.layer.register_forward_hook(swap):
            logits: Tensor = self.network.with_layers(self.x)[0]["logits"]
        return logits


class Loader:
    """Labelled samples, as the network takes them."""

    def __init__(self, inputs: Inputs) -> None:
        self.rows, self.y = inputs.rows, torch.tensor(inputs.y)

    def __len__(self) -> int:
        return -(-len(self.y) // BATCH)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        plan = [slice(start, start + BATCH) for start in range(0, len(self.y), BATCH)]
        for x, y in zip(
            map(torch.tensor, self.rows.batches(plan)), self.y.split(BATCH), strict=True
        ):
            yield x.movedim(3, 1) / 255 if x.ndim == 4 else x, y
