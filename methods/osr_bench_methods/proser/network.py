"""Define PROSER's network and its loss."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Head
from osr_bench.networks import inner_layers

MASKED = -1e9  # A class with this logit has no probability.


class WithDummies(nn.Module):
    """A trained classifier with dummy outputs, whose hidden activations can be mixed.

    Attributes:
        mixing: During a pass that mixes samples, each sample's partner and the weight of the
            sample itself. At all other times it is None.
    """

    def __init__(self, backbone: nn.Module, input_shape: tuple[int, ...], dummies: int) -> None:
        super().__init__()
        self.backbone = backbone
        with torch.no_grad():
            width = backbone.eval()(torch.zeros(1, *input_shape))["embeddings"].shape[1]
        self.dummies = Head(width, dummies)
        self.mixing: tuple[Tensor, Tensor] | None = None
        layers = inner_layers(backbone)
        mixing_layer = layers[max(2 * len(layers) // 3 - 1, 0)]
        mixing_layer.register_forward_hook(self._mix)

    def _mix(self, layer: nn.Module, inputs: Any, output: Any) -> Any:
        """Mix each sample's activations with its partner's. This is the mixing layer's hook."""
        if self.mixing is None:
            return output
        partners, weight = self.mixing

        def mixed(part: Any) -> Any:
            if not isinstance(part, Tensor):
                return part
            return weight * part + (1 - weight) * part.index_select(0, partners)

        if type(output) in (tuple, list):
            return type(output)(map(mixed, output))
        return mixed(output)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self.backbone(x)
        dummy = self.dummies(outputs["embeddings"]).amax(1, keepdim=True)
        return {"logits": outputs["logits"], "dummy": dummy}

    def logits_with_dummy(self, x: Tensor, mixing: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Return the logits, with the dummy logit in the last column."""
        self.mixing = mixing
        outputs = self(x)
        self.mixing = None
        return torch.cat([outputs["logits"].float(), outputs["dummy"]], 1)

    def loss(self, x: Tensor, y: Tensor, mixup: float) -> Tensor:
        half = len(x) // 2
        partners = torch.rand(half, device=x.device).argsort()
        weight = torch.rand((), device=x.device)
        mixed = self.logits_with_dummy(x[:half], (partners, weight))
        plain = self.logits_with_dummy(x[half:])
        labels = y[half:]
        masked = plain.scatter(1, labels[:, None], MASKED)
        return mixup * _dummy_loss(mixed) + F.cross_entropy(plain, labels) + _dummy_loss(masked)


def _dummy_loss(logits: Tensor) -> Tensor:
    """Return the cross-entropy towards the dummy class."""
    return -logits.log_softmax(1)[:, -1].mean()
