"""A trained classifier with dummy outputs, whose hidden activations can be mixed."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Head
from osr_bench.networks import inner_layers

MASKED = -1e9


class WithDummies(nn.Module):
    def __init__(self, backbone: nn.Module, shape: tuple[int, ...], dummies: int) -> None:
        super().__init__()
        self.backbone = backbone
        with torch.no_grad():
            width = backbone.eval()(torch.zeros(1, shape[-1], *shape[:-1]))["embeddings"].shape[1]
        self.dummies = Head(width, dummies)
        self.mixing: tuple[Tensor, Tensor] | None = None  # each sample's partner, and the weight
        layers = inner_layers(backbone)
        layers[max(2 * len(layers) // 3 - 1, 0)].register_forward_hook(self._mix)

    def _mix(self, layer: nn.Module, inputs: Any, output: Any) -> Any:
        if self.mixing is None:
            return output
        partners, weight = self.mixing

        def mixed(part: Any) -> Any:
            if not isinstance(part, Tensor):
                return part
            return weight * part + (1 - weight) * part.index_select(0, partners)

        return type(output)(map(mixed, output)) if type(output) in (tuple, list) else mixed(output)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self.backbone(x)
        dummy = self.dummies(outputs["embeddings"]).amax(1, keepdim=True)
        return {"logits": outputs["logits"], "dummy": dummy}

    def joined(self, x: Tensor, mixing: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """The logits, with the dummy's last."""
        self.mixing = mixing
        outputs = self(x)
        self.mixing = None
        return torch.cat([outputs["logits"].float(), outputs["dummy"]], 1)

    def loss(self, x: Tensor, y: Tensor, mixup: float) -> Tensor:
        half = len(x) // 2
        mixing = torch.rand(half, device=x.device).argsort(), torch.rand((), device=x.device)
        mixed, plain, y = self.joined(x[:half], mixing), self.joined(x[half:]), y[half:]
        masked = plain.scatter(1, y[:, None], MASKED)
        return mixup * _dummy_loss(mixed) + F.cross_entropy(plain, y) + _dummy_loss(masked)


def _dummy_loss(logits: Tensor) -> Tensor:
    return -logits.log_softmax(1)[:, -1].mean()
