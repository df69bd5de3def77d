"""Compute the penalty that keeps a linear head close to the backbone's own classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from osr_bench_methods.aosr.domain import Domain


@dataclass(frozen=True)
class Penalty:
    """A weighted squared distance from a head to the nearest multiple of the backbone's logits.

    Attributes:
        backbone: The layer, of length 1, whose known outputs are proportional to those logits.
        weight: What the squared distance costs, for each entry of the layer.
    """

    backbone: Tensor
    weight: Tensor

    @classmethod
    def towards_logits(
        cls, domain: Domain, n_classes: int, strength: float, device: str
    ) -> "Penalty":
        """Return the penalty for features whose first `n_classes` columns are the logits.

        The unknown class pays nothing for its bias or for its weights on any other features,
        because the backbone says nothing about those entries.
        """
        logits = np.vstack([np.diag(domain.spread), domain.mean])[:, :n_classes]
        backbone = np.zeros((len(logits), n_classes + 1))
        backbone[:, :-1] = logits - logits.mean(axis=1, keepdims=True)
        backbone /= np.linalg.norm(backbone) or 1.0
        weight = np.full(backbone.shape, strength / 2)
        weight[n_classes:, -1] = 0
        return cls(
            torch.tensor(backbone, dtype=torch.float32, device=device),
            torch.tensor(weight, dtype=torch.float32, device=device),
        )

    def cost(self, layer: Tensor) -> Tensor:
        """Return what a linear head with this layer pays."""
        nearest = (layer * self.backbone).sum() * self.backbone
        return (self.weight * (layer - nearest).square()).sum()

    def gradient(self, layer: Tensor) -> Tensor:
        """Return the gradient of `cost`.

        The nearest multiple adds no term, because the weight is the same wherever `backbone` is
        not 0, and the gap is at right angles to `backbone`.
        """
        multiple = layer.flatten() @ self.backbone.flatten()
        return layer.addcmul(self.backbone, multiple, value=-1).mul_(self.weight).mul_(2)
