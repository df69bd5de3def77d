"""Score a sample by its largest logit over its embedding's length, as a probability."""

import numpy as np

from osr_bench.method import Array, Inputs, Method, Prediction
from osr_bench_methods.correct import correct_rows
from osr_bench_methods.logit_origin import logit_origin


def _normalised_logit(inputs: Inputs, origin: float) -> Array:
    """Return the largest logit, counted from `origin`, divided by the embedding's length."""
    lengths = np.sqrt(np.einsum("ij,ij->i", inputs.embeddings, inputs.embeddings))
    largest = inputs.logits.max(axis=1).astype(np.float64) - origin
    return np.asarray(largest / np.maximum(lengths, 1e-12))


class PostMax(Method):
    """PostMax (Cruz et al., 2024).

    Formula: for the embedding h, let s = max(logits) / ‖h‖₂. One generalised Pareto distribution F,
    with free shape, location and scale, is fitted to s on the correct training samples. The score
    is 1 − F(s). The method has no rejection rule of its own.

    Departures: outside the support of F the scores would tie, so the signed distance to the support
    is added. The score therefore ranks samples as −s does. A class with no correct sample uses all
    of its samples. Logits whose training mean is far from 0 are first shifted towards 0, because s
    would otherwise measure little but the embedding's length.
    """

    version = 2
    compatible_versions = (1,)

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from scipy.stats import genpareto

        rows = np.concatenate(correct_rows(train, self.task.n_classes))
        self.origin = logit_origin(train.logits)
        self.pareto = np.array(genpareto.fit(_normalised_logit(train, self.origin)[rows]))

    def predict(self, inputs: Inputs) -> Prediction:
        from scipy.stats import genpareto

        s = _normalised_logit(inputs, self.origin)
        outside = s.clip(*genpareto.support(*self.pareto)) - s
        return Prediction(inputs.logits.argmax(axis=1), genpareto.sf(s, *self.pareto) + outside)
