"""Score a sample by its energy, with nearest-neighbour guidance."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench_methods.logit_origin import logit_origin
from osr_bench_methods.neighbours import largest_products, unit_length
from osr_bench_methods.tensors import as_tensor

if TYPE_CHECKING:
    from torch import Tensor

BANK_PER_NEIGHBOUR = 5  # This is the ratio on CIFAR, where the bank has 500 samples and k is 100.


class NnGuide(method.Method):
    """NNGuide (Park, Jung and Teoh, 2023): the energy, guided by confident neighbours.

    Formula: let E = log Σ exp(logits). A bank holds unit-length training embeddings, each
    multiplied by its own E. A sample's guidance is the mean of the k largest products of the bank
    with the sample's unit-length embedding. The score is −E × guidance. The method has no rejection
    rule of its own.

    Departures: the bank is a random sample, where OpenOOD takes the first batches. The bank has at
    least 5 × k samples. If the training set is smaller than that, k falls to a fifth of the set.
    Logits whose training mean is far from 0 are first shifted towards 0, because a negative E would
    reverse the ranking.
    """

    version = 2
    compatible_versions = (1,)

    class Params(method.Params):
        k: int = Field(100, ge=1, description="neighbours that are averaged")
        share: float = Field(0.01, gt=0, le=1, description="share of training samples in the bank")

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        size = max(round(self.params.share * len(train.y)), BANK_PER_NEIGHBOUR * self.params.k)
        rows = np.sort(np.random.default_rng(self.task.seed).permutation(len(train.y))[:size])
        self.origin = logit_origin(train.logits)
        confidence = as_tensor(train.logits[rows]).logsumexp(1).numpy() - self.origin
        self.bank = unit_length(train.embeddings[rows]) * confidence[:, None]

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        k = min(self.params.k, max(len(self.bank) // BANK_PER_NEIGHBOUR, 1))
        guidance = largest_products(batch.embeddings, batch.tensor(self.bank), k).mean(1)
        confidence = batch.logits.logsumexp(1) - self.origin
        return Prediction(batch.logits.argmax(1), -confidence * guidance.double())
