"""Similarity to a class's mean, before and after the head's weights attenuate the embedding."""

import numpy as np

from osr_bench.method import Array, Inputs, Method, Prediction
from osr_bench_methods.correct import correct_rows


class Costarr(Method):
    """COSTARR (Rabinowitz et al., 2025).

    Formula: for class j, v_j joins the embedding h to h ⊙ W_j, and m_j is its mean on that class's
    correct training samples. λ is the largest logit, scaled to [0, 1] by the least and the largest
    logit of those samples, and clipped. For the predicted class c,
    score = −λ (1 + cos(v_c, m_c)) / 2. It has no rule of its own.

    Departures: it follows the paper, as the authors' code was not available. A class with no
    correct sample uses all of its samples.
    """

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        classes = correct_rows(train, self.task.n_classes)
        means = [train.embeddings[rows].mean(axis=0, dtype=np.float64) for rows in classes]
        self.means = np.array(means, np.float32)
        # A product of two joined vectors counts dimension d with 1 + W_d², so none is ever made.
        self.weights = (1 + last_layer(self.network)[0] ** 2).astype(np.float32)
        rows = np.concatenate(classes)
        self.low = float(train.logits.min(axis=1)[rows].min())
        self.high = float(train.logits.max(axis=1)[rows].max())

    def predict(self, inputs: Inputs) -> Prediction:
        label, h = inputs.logits.argmax(axis=1), inputs.embeddings
        mean, weights = self.means[label], self.weights[label]

        def product(a: Array, b: Array) -> Array:
            return np.asarray(np.einsum("ij,ij,ij->i", a, b, weights, dtype=np.float64))

        cosine = product(h, mean) / np.sqrt(product(h, h) * product(mean, mean)).clip(1e-30)
        scaled = (inputs.logits.max(axis=1) - self.low) / max(self.high - self.low, 1e-12)
        return Prediction(label, -scaled.clip(0, 1) * (1 + cosine) / 2)
