"""Score with ASH and SCALE, which reshape an embedding by the share of its largest entries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Prediction

if TYPE_CHECKING:
    from torch import Tensor

MAX_EXPONENT = 60.0  # e to this power, times any logit, still fits in float32.


def _largest(h: Tensor, percentile: float) -> Tensor:
    """Return the entries of each row that lie above the percentile. One entry always does."""
    width = h.shape[1]
    n_below = min(round(width * percentile / 100), width - 1)
    return h.topk(width - n_below, sorted=False).values


def _sharpening(h: Tensor, top: Tensor) -> Tensor:
    """Return exp(r) as a column, where r is the sum of a row over the sum of its `top` entries."""
    ratio = h.sum(1) / top.sum(1).clamp(min=1e-12)
    return ratio.clamp(max=MAX_EXPONENT).exp()[:, None]


def _survivor_mask(h: Tensor, top: Tensor) -> Tensor:
    """Return 1 for the entries of each row that are in `top`, and 0 for the other entries.

    Among equal entries, the later ones survive.
    """
    least = top.amin(1, keepdim=True)
    reaches = (h >= least).float()
    is_tied = (h == least).float()
    surplus = reaches.sum(1, keepdim=True) - top.shape[1]
    return reaches - is_tied * (is_tied.cumsum(1) <= surplus)


class Shaping(method.Method):
    """The base of ASH and SCALE, whose papers assume embeddings without negative entries.

    A signed embedding h with the head W is the same classifier as the non-negative embedding
    [max(h, 0), max(−h, 0)] with the head [W, −W]. So entries are ranked and summed by magnitude.
    """

    version = 2
    compatible_versions = (1,)

    needs = ("embeddings", "head")

    def _sizes(self, embeddings: Tensor) -> Tensor:
        """Return the values by which the entries are ranked and summed."""
        return embeddings.abs()

    def _with_signs(self, survivors: Tensor, embeddings: Tensor) -> Tensor:
        """Give the surviving entries their signs."""
        return survivors.where(embeddings >= 0, -survivors)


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

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        _, bias = batch.head
        sizes = self._sizes(batch.embeddings)
        factor = _sharpening(sizes, _largest(sizes, self.params.percentile))
        logits = (batch.logits - bias) * factor + bias
        return Prediction(batch.logits.argmax(1), -logits.logsumexp(1))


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

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        weight, bias = batch.head
        h = batch.embeddings.float()
        sizes = self._sizes(h)
        top = _largest(sizes, self.params.percentile)
        survivors = _survivor_mask(sizes, top)
        if self.params.variant == "b":
            factor = sizes.sum(1, keepdim=True) / top.shape[1]
            products = self._with_signs(survivors, h) @ weight.T * factor
        elif self.params.variant == "s":
            products = survivors * h @ weight.T * _sharpening(sizes, top)
        else:
            products = survivors * h @ weight.T
        return Prediction(batch.logits.argmax(1), -(products + bias).logsumexp(1))
