"""Generalised entropy."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction


class Gen(method.Method):
    """GEN (Liu, Lochman and Zach, 2023): an entropy that magnifies small probabilities.

    Formula: score = Σ p^γ (1 − p)^γ over the `classes` largest softmax probabilities p. It has no
    rule of its own.

    Departures: none. The largest p's 1 − p is summed from the others, as it would round to 0.
    """

    class Params(method.Params):
        gamma: float = Field(0.1, gt=0, description="γ")
        classes: int = Field(100, ge=1, description="M: how many probabilities count, at most")

    def predict(self, inputs: Inputs) -> Prediction:
        label, gaps = inputs.logits.argmax(axis=1), inputs.logits.T.copy()
        best = label, np.arange(len(label))
        gaps -= gaps[best]
        odds = np.exp(gaps)
        odds[best] = 0
        others = odds.sum(axis=0)
        rests = np.subtract(1 + others, odds, out=odds)
        rests[best] = np.maximum(others, np.finfo(odds.dtype).tiny)
        terms = np.exp(self.params.gamma * (gaps + np.log(rests) - 2 * np.log1p(others)))
        if (dropped := len(gaps) - self.params.classes) > 0:
            terms = np.take_along_axis(terms, gaps.argpartition(dropped, axis=0)[dropped:], 0)
        return Prediction(label, terms.sum(axis=0))
