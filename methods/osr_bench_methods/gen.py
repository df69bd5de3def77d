"""Score a sample by the generalised entropy of its softmax."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction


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

    def predict(self, inputs: Inputs) -> Prediction:
        label = inputs.logits.argmax(axis=1)
        # These arrays have a row for each class. Odds are relative to the predicted class.
        predicted = label, np.arange(len(label))
        log_odds = inputs.logits.T.copy()
        log_odds -= log_odds[predicted]
        odds = np.exp(log_odds)
        odds[predicted] = 0
        other_odds = odds.sum(axis=0)
        # With Z = 1 + other_odds, p is exp(log_odds) / Z, and 1 − p is complements / Z.
        complements = np.subtract(1 + other_odds, odds, out=odds)
        complements[predicted] = np.maximum(other_odds, np.finfo(odds.dtype).tiny)
        terms = np.exp(
            self.params.gamma * (log_odds + np.log(complements) - 2 * np.log1p(other_odds))
        )
        n_dropped = len(log_odds) - self.params.classes
        if n_dropped > 0:
            likeliest = log_odds.argpartition(n_dropped, axis=0)[n_dropped:]
            terms = np.take_along_axis(terms, likeliest, 0)
        return Prediction(label, terms.sum(axis=0))
