"""Score a sample by how well its embedding follows neural collapse."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction
from osr_bench_methods.tensors import as_tensor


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

    def predict(self, inputs: Inputs) -> Prediction:
        label = inputs.logits.argmax(axis=1)
        h = as_tensor(inputs.embeddings)
        # W_c·(h − μ) is the logit of h minus the logit of μ.
        alignment = inputs.logits[np.arange(len(label)), label] - self.mean_logits[label]
        length = (h - as_tensor(self.mean)).norm(dim=1).clamp_(min=1e-12).numpy()
        l1_norm = h.abs().sum(1).numpy()
        return Prediction(label, -alignment / length - self.params.alpha * l1_norm)
