"""A fitted head: affine layers, each a matrix whose last row is the bias, with ReLUs between."""

from collections.abc import Sequence

import numpy as np

from osr_bench.method import Array, Prediction


def head_logits(layers: Sequence[Array], features: Array) -> Array:
    x = np.asarray(features, np.float64)
    for index, layer in enumerate(layers):
        x = (np.maximum(x, 0) if index else x) @ layer[:-1] + layer[-1]
    return x


def decide(logits: Array) -> Prediction:
    from scipy.special import logsumexp

    known, unknown = logits[:, :-1], logits[:, -1]
    score = unknown - logsumexp(known, axis=1)
    return Prediction(known.argmax(axis=1), score, unknown > known.max(axis=1))
