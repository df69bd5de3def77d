"""ASH and SCALE, which reshape each embedding by the share that its largest entries hold."""

import warnings
from typing import Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.energy import energy
from osr_bench_methods.tensors import on

MAX_EXPONENT = 60.0  # float32 holds e to this, times any logit
NEGATIVE_SHARE = 0.2  # of the embeddings' absolute sum; SiLU's small dip stays far below it


def _below(h: Array, percentile: float) -> int:
    """How many entries of a row are not among its largest."""
    width, some = h.shape[1], h[:256]
    if -np.minimum(some, 0).sum() > NEGATIVE_SHARE * np.abs(some).sum():
        warnings.warn(
            "The method is made for embeddings after a ReLU, and many of these are negative.",
            stacklevel=1,
        )
    return int(min(round(width * percentile / 100), width - 1))


def _sums(x: Array) -> Array:
    return np.asarray(np.einsum("ij->i", x))


def _sharpening(h: Array, top: Array) -> Array:
    """exp(r), as a column."""
    ratio = _sums(h) / np.maximum(_sums(top), 1e-12)
    return np.exp(np.minimum(ratio, MAX_EXPONENT))[:, None]


def _survivors(h: Array, below: int) -> Array:
    """1 for the largest entries of each row, and 0 for the `below` others. Later ones win ties."""
    kept: Array = (h >= np.partition(h, below, axis=1)[:, below, None]).astype(np.float32)
    tied = np.flatnonzero(_sums(kept) > h.shape[1] - below)
    kept[tied[:, None], h[tied].argsort(axis=1, kind="stable")[:, :below]] = 0
    return kept


class Scale(method.Method):
    """SCALE (Xu et al., 2024): the energy score of an embedding that is scaled, and not pruned.

    Formula: r is the sum of the embedding h over the sum of its entries above the `percentile`.
    score = −log Σ exp(W h exp(r) + b). It has no rule of its own.

    Departures: the label is the unscaled backbone's.
    """

    class Params(method.Params):
        percentile: float = Field(85, ge=0, lt=100, description="q, within each embedding")

    needs = ("embeddings", "head")

    def predict(self, inputs: Inputs) -> Prediction:
        from osr_bench.networks import last_layer

        h, bias = inputs.embeddings, last_layer(self.network)[1].astype(np.float32)
        below = _below(h, self.params.percentile)
        factor = _sharpening(h, np.partition(h, below, axis=1)[:, below:])
        score = energy((inputs.logits - bias) * factor + bias)
        return Prediction(inputs.logits.argmax(axis=1), score)


class Ash(method.Method):
    """ASH (Djurisic et al., 2023): the energy score of an embedding that is mostly set to zero.

    Formula: the k entries of the embedding above its `percentile` survive. Variant p keeps their
    values, b sets each to the whole sum over k, and s multiplies them by exp(whole sum / their
    sum). score = −log Σ exp(W h + b) on the result. It has no rule of its own.

    Departures: the defaults are OpenOOD's. The label is the unpruned backbone's.
    """

    class Params(method.Params):
        percentile: float = Field(90, ge=0, lt=100, description="q, within each embedding")
        variant: Literal["b", "p", "s"] = Field("b", description="binarise, prune or scale")

    needs = ("embeddings", "head")

    def predict(self, inputs: Inputs) -> Prediction:
        from osr_bench.networks import last_layer

        h, device, variant = inputs.embeddings, self.task.device, self.params.variant
        weight, bias = (array.astype(np.float32) for array in last_layer(self.network))
        kept = _survivors(h, _below(h, self.params.percentile))
        if variant == "b":
            factor = (_sums(h) / _sums(kept))[:, None]
        else:
            kept *= h
            factor = _sharpening(h, kept) if variant == "s" else np.ones(1, np.float32)
        logits = (on(device, kept) @ on(device, weight).T).cpu().numpy() * factor + bias
        return Prediction(inputs.logits.argmax(axis=1), energy(logits))
