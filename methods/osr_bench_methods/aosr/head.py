"""Predict with AOSR's fitted head."""

from collections.abc import Sequence

import numpy as np

from osr_bench.method import Array, Prediction


def head_logits(layers: Sequence[Array], features: Array) -> Array:
    """Return the logits of a head, with the unknown class in the last column.

    Each layer is a matrix whose last row is the bias. A ReLU stands between two layers.
    """
    x = np.asarray(features, np.float64)
    for index, layer in enumerate(layers):
        if index > 0:
            x = np.maximum(x, 0)
        x = x @ layer[:-1] + layer[-1]
    return x


def decide(logits: Array) -> Prediction:
    """Apply AOSR's rule to a head's logits. The rule is the threshold 0 on the score."""
    known, unknown = logits[:, :-1], logits[:, -1]
    score = unknown - known.max(axis=1)
    return Prediction(known.argmax(axis=1), score, score > 0)


def predict_beside_backbone(logits: Array, backbone_logits: Array) -> Prediction:
    """Take the score and rejection from the head's logits, and the label from the backbone's."""
    verdict = decide(logits)
    return Prediction(backbone_logits.argmax(axis=1), verdict.score, verdict.reject)
