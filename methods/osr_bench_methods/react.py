"""Score a sample by the energy of its rectified activations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction

if TYPE_CHECKING:
    from torch import Tensor


class React(method.Method):
    """ReAct (Sun, Guo and Li, 2021): the energy score after large activations are clipped.

    Formula: for the embedding f and the head's weights W and bias b, the score is −log Σ exp(W
    min(f, c) + b). The ceiling c is the `quantile` of all entries of the training embeddings. The
    method has no rejection rule of its own.

    Departures: the label comes from the backbone's unclipped logits.
    """

    class Params(method.Params):
        quantile: float = Field(
            0.9, gt=0, le=1, description="quantile at which activations are clipped"
        )

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        self.weight, self.bias = (array.astype(np.float32) for array in last_layer(self.network))
        values = train.embeddings.ravel()
        rank = round(self.params.quantile * (len(values) - 1))
        self.ceiling = float(np.partition(values, rank)[rank])

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        clipped = batch.embeddings.float().clamp(max=self.ceiling)
        logits = clipped @ batch.tensor(self.weight).T + batch.tensor(self.bias)
        return Prediction(batch.logits.argmax(1), -logits.logsumexp(1))
