"""Score a sample by its distance to the decision boundaries."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Batch, Inputs, Method, Prediction
from osr_bench_methods.tensors import as_tensor, lengths

if TYPE_CHECKING:
    from torch import Tensor


class Fdbd(Method):
    """fDBD (Liu and Qin, 2024): how far the embedding lies from the head's decision boundaries.

    Formula: let c be the predicted class, h the embedding, μ the mean training embedding and W the
    head's weights. The score is −Σ_j |logit_c − logit_j| / ‖W_c − W_j‖, summed over the other
    classes j and divided by ‖h − μ‖. The method has no rejection rule of its own.

    Departures: there are none. OpenOOD differs, as it lets its validation outliers choose ‖h‖ as
    the divisor instead.
    """

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from scipy.spatial.distance import pdist, squareform

        from osr_bench.networks import last_layer

        weight, _ = last_layer(self.network)
        distances = squareform(pdist(weight)).astype(np.float32)
        # `closeness` holds 1 / ‖W_c − W_j‖ for each pair of classes, and 0 for equal weights.
        self.closeness = np.divide(1, distances, np.zeros_like(distances), where=distances > 0)
        self.mean = as_tensor(train.embeddings).mean(0).numpy()

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        largest, label = batch.logits.max(1)
        distances = (largest[:, None] - batch.logits) * batch.tensor(self.closeness)[label]
        length = lengths(batch.embeddings - batch.tensor(self.mean))
        return Prediction(label, -distances.sum(1) / length)
