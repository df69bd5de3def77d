"""Train a classifier with a sigmoid and a threshold for each class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench_methods.retrained import Retrained

if TYPE_CHECKING:
    from torch import Tensor


class Doc(Retrained):
    """Deep open classification (Shu, Xu and Liu, 2017): each class is told from all the others.

    Formula: each logit gives a probability p by a sigmoid, and the loss is the sum of the classes'
    binary cross-entropies. σ² is the mean of (1 − p)² over a class's training samples, and the
    class's threshold is max(0.5, 1 − ασ). The rule rejects a sample unless the p of its top class
    exceeds that class's threshold. The score is minus the top logit.

    Departures: the network and the schedule are the backbone's, where the paper has a CNN on word
    vectors. Under the preset `paper`, colour images get 100 epochs.
    """

    class Params(method.Params):
        alpha: float = Field(3.0, ge=0, description="α: the deviations that a threshold allows")

    detector_params = ("alpha",)

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

        logits = network(x)["logits"]
        targets = one_hot(y, self.task.n_classes).to(logits.dtype)
        return binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(y)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from scipy.special import expit

        own_logits = train.logits[np.arange(len(train.y)), train.y].astype(np.float64)
        squares = np.bincount(train.y, expit(-own_logits) ** 2, self.task.n_classes)
        deviations = np.sqrt(squares / np.bincount(train.y, minlength=self.task.n_classes))
        self.margins = np.minimum(self.params.alpha * deviations, 0.5)  # 1 − each threshold

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        top_logit, label = batch.logits.double().max(1)
        reject = (-top_logit).sigmoid() >= batch.tensor(self.margins)[label]
        return Prediction(label, -top_logit, reject)
