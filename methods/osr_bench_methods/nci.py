"""Score a sample by how well its embedding follows neural collapse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench_methods.tensors import as_tensor, lengths

if TYPE_CHECKING:
    from torch import Tensor


class Nci(method.Method):
    """NCI (Liu and Qin, 2025): known embeddings point along their class's weights, and are long.

    Formula: let c be the predicted class, h the embedding, μ the mean training embedding and W the
    head's weights. The score is −W_c·(h − μ)/‖h − μ‖₂ − α‖h‖₁. The method has no rejection rule of
    its own.

    Departures: there are none.
    """

    class Params(method.Params):
        alpha: float = Field(1e-4, ge=0, description="α: weight of the embedding's L1 norm")

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        weight, bias = last_layer(self.network)
        self.mean = as_tensor(train.embeddings).mean(0).numpy()
        self.mean_logits = weight @ self.mean + bias

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        largest, label = batch.logits.max(1)
        h = batch.embeddings
        # W_c·(h − μ) is the logit of h minus the logit of μ.
        alignment = largest - batch.tensor(self.mean_logits)[label]
        length = lengths(h - batch.tensor(self.mean))
        return Prediction(label, -alignment / length - self.params.alpha * h.abs().sum(1))
