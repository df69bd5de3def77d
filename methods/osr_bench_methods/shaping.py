"""ASH and SCALE, which reshape each embedding by the share that its largest entries hold."""

from typing import Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.energy import energy
from osr_bench_methods.tensors import on

MAX_EXPONENT = 60.0  # float32 holds e to this, times any logit


def _below(h: Array, percentile: float) -> int:
    """How many entries of a row are not among its largest."""
    width = h.shape[1]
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


class Shaping(method.Method):
    """The base of ASH and SCALE, whose papers assume embeddings without negative entries.

    A signed embedding h with the head W is the same classifier as the non-negative embedding
    [max(h, 0), max(−h, 0)] with the head [W, −W]. So entries are ranked and summed by magnitude.
    """

    version = 2
    compatible_versions = (1,)

    needs = ("embeddings", "head")

    def _sizes(self, embeddings: Array) -> Array:
        """Return the values by which the entries are ranked and summed."""
        return np.asarray(np.abs(embeddings))

    def _take_signs(self, kept: Array, embeddings: Array) -> None:
        """Give the surviving entries their signs, in place."""
        np.copysign(kept, embeddings, out=kept)


class Scale(Shaping):
    """SCALE (Xu et al., 2024): the energy score of an embedding that is scaled, and not pruned.

    Formula: r is the sum of the embedding h over the sum of its entries above the `percentile`.
    score = −log Σ exp(W h exp(r) + b). It has no rule of its own.

    Departures: the label is the unscaled backbone's. Entries are ranked and summed by their
    magnitude, which extends the method to embeddings with negative entries.
    """

    class Params(method.Params):
        percentile: float = Field(85, ge=0, lt=100, description="q, within each embedding")

    def predict(self, inputs: Inputs) -> Prediction:
        from osr_bench.networks import last_layer

        sizes, bias = self._sizes(inputs.embeddings), last_layer(self.network)[1].astype(np.float32)
        below = _below(sizes, self.params.percentile)
        factor = _sharpening(sizes, np.partition(sizes, below, axis=1)[:, below:])
        score = energy((inputs.logits - bias) * factor + bias)
        return Prediction(inputs.logits.argmax(axis=1), score)


class Ash(Shaping):
    """ASH (Djurisic et al., 2023): the energy score of an embedding that is mostly set to zero.

    Formula: the k entries of the embedding above its `percentile` survive. Variant p keeps their
    values, b sets each to the whole sum over k, and s multiplies them by exp(whole sum / their
    sum). score = −log Σ exp(W h + b) on the result. It has no rule of its own.

    Departures: the defaults are OpenOOD's. The label is the unpruned backbone's. Entries are
    ranked and summed by their magnitude and keep their sign, which extends the method to embeddings
    with negative entries.
    """

    class Params(method.Params):
        percentile: float = Field(90, ge=0, lt=100, description="q, within each embedding")
        variant: Literal["b", "p", "s"] = Field("b", description="binarise, prune or scale")

    def predict(self, inputs: Inputs) -> Prediction:
        from osr_bench.networks import last_layer

        h, device, variant = inputs.embeddings, self.task.device, self.params.variant
        weight, bias = (array.astype(np.float32) for array in last_layer(self.network))
        sizes = self._sizes(h)
        kept = _survivors(sizes, _below(sizes, self.params.percentile))
        if variant == "b":
            factor = (_sums(sizes) / _sums(kept))[:, None]
            self._take_signs(kept, h)
        else:
            factor = _sharpening(sizes, kept * sizes) if variant == "s" else np.ones(1, np.float32)
            kept *= h
        logits = (on(device, kept) @ on(device, weight).T).cpu().numpy() * factor + bias
        return Prediction(inputs.logits.argmax(axis=1), energy(logits))
