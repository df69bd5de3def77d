"""Score a sample with a Gaussian for each class and each dimension of the embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Batch, Inputs, Method, Prediction
from osr_bench_methods.correct import correct_rows
from osr_bench_methods.logit_origin import logit_origin

if TYPE_CHECKING:
    from torch import Tensor


class Ghost(Method):
    """GHOST (Rabinowitz et al., 2025): the largest logit over the embedding's summed z-scores.

    Formula: m and σ are each class's mean and sample deviation in every dimension of the embedding
    h, measured on the class's correct training samples. For the predicted class c, the score is
    −logit_c / Σ_d |h_d − m_cd| / σ_cd, where the sum is over the dimensions with σ > 0. The method
    has no rejection rule of its own.

    Departures: this is the base score. The authors' code then applies a generalised Pareto
    distribution for each class, which changes the ranking. A class with fewer than two correct
    samples uses all of its samples. Logits whose training mean is far from 0 are first shifted
    towards 0, because negative logits would reverse the ranking.
    """

    version = 2
    compatible_versions = (1,)

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        self.origin = logit_origin(train.logits)
        means, spreads = [], []
        for rows in correct_rows(train, self.task.n_classes, at_least=2):
            members = train.embeddings[rows].astype(np.float64)
            means.append(members.mean(axis=0))
            spreads.append(members.std(axis=0, ddof=min(len(rows) - 1, 1)))
        self.means = np.array(means, np.float32)
        spread = np.array(spreads, np.float32)
        self.scales = np.divide(1, spread, np.zeros_like(spread), where=spread > 1e-20)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        largest, label = batch.logits.max(1)
        differences = (batch.embeddings - batch.tensor(self.means)[label]).abs()
        summed_z_scores = (differences * batch.tensor(self.scales)[label]).sum(1).double()
        return Prediction(label, -(largest - self.origin) / summed_z_scores.clamp(min=1e-12))
