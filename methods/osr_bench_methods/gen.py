"""Score a sample by the generalised entropy of its softmax."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Prediction

if TYPE_CHECKING:
    from torch import Tensor


class Gen(method.Method):
    """GEN (Liu, Lochman and Zach, 2023): an entropy that magnifies small probabilities.

    Formula: the score is Σ p^γ (1 − p)^γ, over the `classes` largest softmax probabilities p. The
    method has no rejection rule of its own.

    Departures: there are none. For the largest p, 1 − p is computed as the sum of the other
    probabilities, because the difference would round to 0.
    """

    class Params(method.Params):
        gamma: float = Field(0.1, gt=0, description="γ: the power in the entropy")
        classes: int = Field(100, ge=1, description="M: how many probabilities count, at most")

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        import torch

        largest, label = batch.logits.max(1, keepdim=True)
        log_odds = batch.logits - largest  # The odds are relative to the predicted class.
        odds = log_odds.exp().scatter(1, label, 0)
        other_odds = odds.sum(1, keepdim=True)
        # With Z = 1 + other_odds, p is exp(log_odds) / Z, and 1 − p is complements / Z.
        of_predicted = other_odds.clamp(min=torch.finfo(odds.dtype).tiny)
        complements = (1 + other_odds - odds).scatter(1, label, of_predicted)
        logarithms = log_odds + complements.log() - 2 * other_odds.log1p()
        terms = (self.params.gamma * logarithms).exp()
        if self.params.classes < terms.shape[1]:
            terms = terms.gather(1, log_odds.topk(self.params.classes, sorted=False).indices)
        return Prediction(label[:, 0], terms.sum(1))
