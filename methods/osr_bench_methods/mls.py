"""Score a sample by its maximum logit."""

import numpy as np

from osr_bench.method import Inputs, Method, Prediction


class MaxLogit(Method):
    """Maximum logit score (Vaze et al., 2022).

    Formula: the score is −max(logits). The method has no rejection rule of its own.

    Departures: the network is the shared backbone, which is trained without the paper's 600 epochs
    and RandAugment.
    """

    def predict(self, inputs: Inputs) -> Prediction:
        label = inputs.logits.argmax(axis=1)
        return Prediction(label, -inputs.logits[np.arange(len(label)), label])
