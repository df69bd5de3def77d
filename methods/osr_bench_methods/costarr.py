"""Score by the similarity to a class's mean, before and after the head weights the embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Batch, Inputs, Method, Prediction
from osr_bench_methods.correct import correct_rows

if TYPE_CHECKING:
    from torch import Tensor


class Costarr(Method):
    """COSTARR (Rabinowitz et al., 2025).

    Formula: for class j with the head's weights W_j, the vector v_j joins the embedding h to
    h ⊙ W_j. m_j is the mean of v_j over that class's correct training samples. λ is the largest
    logit, scaled to [0, 1] by the least and the largest logit of all correct training samples, and
    clipped. For the predicted class c, the score is −λ (1 + cos(v_c, m_c)) / 2. The method has no
    rejection rule of its own.

    Departures: the implementation follows the paper, as the authors' code was not available. A
    class with no correct sample uses all of its samples.
    """

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        rows_by_class = correct_rows(train, self.task.n_classes)
        means = [train.embeddings[rows].mean(axis=0, dtype=np.float64) for rows in rows_by_class]
        self.means = np.array(means, np.float32)
        # The product of two joined vectors is the product of their embeddings, with dimension d
        # weighted by 1 + W_d². So the joined vectors are never built.
        head_weight, _ = last_layer(self.network)
        self.weights = (1 + head_weight**2).astype(np.float32)
        rows = np.concatenate(rows_by_class)
        self.low = float(train.logits.min(axis=1)[rows].min())
        self.high = float(train.logits.max(axis=1)[rows].max())

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        largest, label = batch.logits.max(1)
        h = batch.embeddings
        mean = batch.tensor(self.means)[label]
        weights = batch.tensor(self.weights)[label]

        def product(a: Tensor, b: Tensor) -> Tensor:
            return (a * b * weights).sum(1).double()

        cosine = product(h, mean) / (product(h, h) * product(mean, mean)).sqrt().clamp(min=1e-30)
        scaled = (largest - self.low) / max(self.high - self.low, 1e-12)
        return Prediction(label, -scaled.clamp(0, 1) * (1 + cosine) / 2)
