"""Score a sample by its energy, with nearest-neighbour guidance."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction
from osr_bench_methods.energy import energy
from osr_bench_methods.logit_origin import logit_origin
from osr_bench_methods.neighbours import largest_products, unit_length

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
        confidence = -energy(train.logits[rows]) - self.origin
        self.bank = unit_length(train.embeddings[rows]) * confidence[:, None]

    def predict(self, inputs: Inputs) -> Prediction:
        k = min(self.params.k, max(len(self.bank) // BANK_PER_NEIGHBOUR, 1))
        _, guidance = largest_products(inputs.embeddings, self.bank, k, self.task.device)
        confidence = -energy(inputs.logits) - self.origin
        return Prediction(inputs.logits.argmax(axis=1), -confidence * guidance)
