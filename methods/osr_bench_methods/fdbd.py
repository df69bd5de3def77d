"""The distance to the decision boundaries."""

import numpy as np

from osr_bench.method import Inputs, Method, Prediction
from osr_bench_methods.tensors import on


class Fdbd(Method):
    """fDBD (Liu and Qin, 2024): how far the embedding lies from the head's decision boundaries.

    Formula: for the predicted class c, the embedding h and the mean training embedding μ,
    score = −Σ_j |logit_c − logit_j| / ‖W_c − W_j‖ over the other classes, divided by ‖h − μ‖. It
    has no rule of its own.

    Departures: none. OpenOOD lets its validation outliers choose ‖h‖ as the divisor instead.
    """

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from scipy.spatial.distance import pdist, squareform

        from osr_bench.networks import last_layer

        apart = squareform(pdist(last_layer(self.network)[0])).astype(np.float32)
        self.closeness = np.divide(1, apart, np.zeros_like(apart), where=apart > 0)
        self.mean = on("cpu", train.embeddings).mean(0).numpy()

    def predict(self, inputs: Inputs) -> Prediction:
        logits, label = inputs.logits, inputs.logits.argmax(axis=1)
        leads = logits[np.arange(len(label)), label][:, None] - logits
        moved = on("cpu", inputs.embeddings) - on("cpu", self.mean)
        length = moved.norm(dim=1).clamp_(min=1e-12).numpy()
        return Prediction(label, -np.einsum("ij,ij->i", leads, self.closeness[label]) / length)
