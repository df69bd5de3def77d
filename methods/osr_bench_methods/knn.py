"""The distance to the k-th nearest training sample."""

import warnings

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction
from osr_bench_methods.neighbours import kth_distance, unit

USUAL_K = 50


class Knn(method.Method):
    """Deep nearest neighbours (Sun et al., 2022).

    Formula: score = the Euclidean distance from the normalised embedding to its k-th nearest
    normalised training embedding. It has no rule of its own.

    Departures: the backbone is trained with cross-entropy, not contrastively. The search is exact.
    A neighbour beyond a sample's own class says nothing, so the default k falls to half the
    smallest class where that is less, with a warning.
    """

    version = 2
    compatible_versions = (1,)  # it never lowered k

    class Params(method.Params):
        k: int = Field(USUAL_K, ge=1, description="which neighbour")

    needs = ("embeddings",)
    lowered = 0  # the k in use, if it is not the parameter

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.bank, k = unit(train.embeddings), self.params.k
        smallest = int(np.unique(train.y, return_counts=True)[1].min())
        cause = f"the smallest class has {smallest} training samples"
        if k == USUAL_K and smallest < 2 * k:
            self.lowered = max(smallest // 2, 1)
            warnings.warn(f"knn uses k={self.lowered}, as {cause}.", stacklevel=2)
        elif k > smallest:
            warnings.warn(f"k={k} reaches into other classes, as {cause}. Lower it.", stacklevel=2)

    def predict(self, inputs: Inputs) -> Prediction:
        k = self.lowered or self.params.k
        score = kth_distance(inputs.embeddings, self.bank, k, self.task.device)
        return Prediction(inputs.logits.argmax(axis=1), score)
