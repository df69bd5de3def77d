"""The neural-collapse score."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction
from osr_bench_methods.tensors import on


class Nci(method.Method):
    """NCI (Liu and Qin, 2025): known embeddings point along their class's weights, and are long.

    Formula: for the predicted class c, the embedding h and the mean training embedding μ,
    score = −W_c·(h − μ)/‖h − μ‖₂ − α‖h‖₁. It has no rule of its own.

    Departures: none.
    """

    class Params(method.Params):
        alpha: float = Field(1e-4, ge=0, description="α: weight of the embedding's L1 norm")

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        weight, bias = last_layer(self.network)
        self.mean = on("cpu", train.embeddings).mean(0).numpy()
        self.mean_logits = weight @ self.mean + bias

    def predict(self, inputs: Inputs) -> Prediction:
        label, h = inputs.logits.argmax(axis=1), on("cpu", inputs.embeddings)
        along = inputs.logits[np.arange(len(label)), label] - self.mean_logits[label]
        length = (h - on("cpu", self.mean)).norm(dim=1).clamp_(min=1e-12).numpy()
        return Prediction(label, -along / length - self.params.alpha * h.abs().sum(1).numpy())
