"""Score a sample by its distance to the decision boundaries."""

import numpy as np

from osr_bench.method import Inputs, Method, Prediction
from osr_bench_methods.tensors import as_tensor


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

    def predict(self, inputs: Inputs) -> Prediction:
        logits = inputs.logits
        label = logits.argmax(axis=1)
        leads = logits[np.arange(len(label)), label][:, None] - logits
        centred = as_tensor(inputs.embeddings) - as_tensor(self.mean)
        length = centred.norm(dim=1).clamp_(min=1e-12).numpy()
        return Prediction(label, -np.einsum("ij,ij->i", leads, self.closeness[label]) / length)
