"""Predict with AOSR's fitted head."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from osr_bench.method import Array, Batch, Prediction

if TYPE_CHECKING:
    from torch import Tensor


def head_logits(layers: Sequence[Tensor], features: Tensor) -> Tensor:
    """Return the logits of a head, with the unknown class in the last column.

    Each layer is a matrix whose last row is the bias. A ReLU stands between two layers.
    """
    x = features.double()
    for index, layer in enumerate(layers):
        if index > 0:
            x = x.clamp(min=0)
        x = x @ layer[:-1] + layer[-1]
    return x


def stored_layers(batch: Batch, state: Mapping[str, Array], prefix: str = "") -> list[Tensor]:
    """Return the head's layers, which a method's state holds under `prefix` and their index."""
    names = [name for name in sorted(state) if name.removeprefix(prefix).isdigit()]
    return [batch.tensor(state[name]) for name in names]


def decide(logits: Tensor) -> Prediction[Tensor]:
    """Apply AOSR's rule to a head's logits. The rule is the threshold 0 on the score."""
    largest_known, label = logits[:, :-1].max(1)
    score = logits[:, -1] - largest_known
    return Prediction(label, score, score > 0)


def predict_beside_backbone(logits: Tensor, backbone_logits: Tensor) -> Prediction[Tensor]:
    """Take the score and rejection from the head's logits, and the label from the backbone's."""
    verdict = decide(logits)
    return Prediction(backbone_logits.argmax(1), verdict.score, verdict.reject)
