"""Score a sample by its distance to the k-th nearest training sample."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench_methods.neighbours import kth_distance, unit_length

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_K = 50


class Knn(method.Method):
    """Deep nearest neighbours (Sun et al., 2022).

    Formula: the score is the Euclidean distance from the normalised embedding to its k-th nearest
    normalised training embedding. The method has no rejection rule of its own.

    Departures: the backbone is trained with cross-entropy, not contrastively. The search is exact.
    A neighbour beyond a sample's own class says nothing about the sample. So if the smallest class
    has fewer than twice the default k samples, k falls to half of that class, with a warning.
    """

    version = 2
    compatible_versions = (1,)

    class Params(method.Params):
        k: int = Field(DEFAULT_K, ge=1, description="rank of the neighbour whose distance counts")

    needs = ("embeddings",)
    lowered = 0  # If `fit` lowers k, this attribute holds the k in use.

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.bank = unit_length(train.embeddings)
        k = self.params.k
        smallest_class = int(np.unique(train.y, return_counts=True)[1].min())
        cause = f"the smallest class has {smallest_class} training samples"
        if k == DEFAULT_K and smallest_class < 2 * k:
            self.lowered = max(smallest_class // 2, 1)
            warnings.warn(f"knn uses k={self.lowered}, as {cause}.", stacklevel=2)
        elif k > smallest_class:
            warnings.warn(f"k={k} reaches into other classes, as {cause}. Lower it.", stacklevel=2)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        k = self.lowered or self.params.k
        score = kth_distance(batch.embeddings, batch.tensor(self.bank), k)
        return Prediction(batch.logits.argmax(1), score)
