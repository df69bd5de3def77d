"""Score with ASH and SCALE, which reshape an embedding by the share of its largest entries."""

from typing import Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.energy import energy
from osr_bench_methods.tensors import as_tensor

MAX_EXPONENT = 60.0  # e to this power, times any logit, still fits in float32.


def _count_below(h: Array, percentile: float) -> int:
    """Return how many entries of a row lie below the percentile. One entry always lies above it."""
    width = h.shape[1]
    return int(min(round(width * percentile / 100), width - 1))


def _row_sums(x: Array) -> Array:
    return np.asarray(np.einsum("ij->i", x))


def _sharpening(h: Array, top: Array) -> Array:
    """Return exp(r) as a column, where r is the sum of a row over the sum of its `top` entries."""
    ratio = _row_sums(h) / np.maximum(_row_sums(top), 1e-12)
    return np.exp(np.minimum(ratio, MAX_EXPONENT))[:, None]


def _survivor_mask(h: Array, n_below: int) -> Array:
    """Return 0 for the `n_below` smallest entries of each row, and 1 for the other entries.

    Among equal entries, the later ones survive.
    """
    thresholds = np.partition(h, n_below, axis=1)[:, n_below, None]
    mask: Array = (h >= thresholds).astype(np.float32)
    tied_rows = np.flatnonzero(_row_sums(mask) > h.shape[1] - n_below)
    smallest = h[tied_rows].argsort(axis=1, kind="stable")[:, :n_below]
    mask[tied_rows[:, None], smallest] = 0
    return mask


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

    def _take_signs(self, survivors: Array, embeddings: Array) -> None:
        """Give the surviving entries their signs, in place."""
        np.copysign(survivors, embeddings, out=survivors)


class Scale(Shaping):
    """SCALE (Xu et al., 2024): the energy score of an embedding that is scaled, and not pruned.

    Formula: r is the sum of the embedding h, divided by the sum of its entries above the
    `percentile`. With the head's weights W and bias b, the score is −log Σ exp(W h exp(r) + b). The
    method has no rejection rule of its own.

    Departures: the label comes from the backbone's unscaled logits. Entries are ranked and summed
    by their magnitude, which extends the method to embeddings with negative entries.
    """

    class Params(method.Params):
        percentile: float = Field(85, ge=0, lt=100, description="percentile within each embedding")

    def predict(self, inputs: Inputs) -> Prediction:
        from osr_bench.networks import last_layer

        bias = last_layer(self.network)[1].astype(np.float32)
        sizes = self._sizes(inputs.embeddings)
        n_below = _count_below(sizes, self.params.percentile)
        factor = _sharpening(sizes, np.partition(sizes, n_below, axis=1)[:, n_below:])
        score = energy((inputs.logits - bias) * factor + bias)
        return Prediction(inputs.logits.argmax(axis=1), score)


class Ash(Shaping):
    """ASH (Djurisic et al., 2023): the energy score of an embedding that is mostly set to zero.

    Formula: the k entries of the embedding above its `percentile` survive, and the other entries
    become 0. Variant p keeps the survivors' values. Variant b sets each survivor to the embedding's
    sum divided by k. Variant s multiplies the survivors by exp(the embedding's sum / the survivors'
    sum). For the resulting embedding h, the score is −log Σ exp(W h + b), with the head's weights W
    and bias b. The method has no rejection rule of its own.

    Departures: the defaults are OpenOOD's. The label comes from the backbone's unpruned logits.
    Entries are ranked and summed by their magnitude and keep their sign, which extends the method
    to embeddings with negative entries.
    """

    class Params(method.Params):
        percentile: float = Field(90, ge=0, lt=100, description="percentile within each embedding")
        variant: Literal["b", "p", "s"] = Field("b", description="binarise, prune or scale")

    def predict(self, inputs: Inputs) -> Prediction:
        from osr_bench.networks import last_layer

        h = inputs.embeddings
        sizes = self._sizes(h)
        survivors = _survivor_mask(sizes, _count_below(sizes, self.params.percentile))
        # The shaped embedding is survivors × factor. The mask takes its values in place.
        if self.params.variant == "b":
            factor = (_row_sums(sizes) / _row_sums(survivors))[:, None]
            self._take_signs(survivors, h)
        elif self.params.variant == "s":
            factor = _sharpening(sizes, survivors * sizes)
            survivors *= h
        else:
            factor = np.ones(1, np.float32)
            survivors *= h
        weight, bias = (array.astype(np.float32) for array in last_layer(self.network))
        products = as_tensor(survivors, self.task.device) @ as_tensor(weight, self.task.device).T
        logits = products.cpu().numpy() * factor + bias
        return Prediction(inputs.logits.argmax(axis=1), energy(logits))
