"""The maximum logit."""

import numpy as np

from osr_bench.method import Inputs, Method, Prediction


class MaxLogit(Method):
    """Maximum logit score (Vaze et al., 2022).

    Formula: score = −max(logits). It has no rule of its own.

    Departures: the shared backbone, without the paper's 600 epochs and RandAugment.
    """

    def predict(self, inputs: Inputs) -> Prediction:
        label = inputs.logits.argmax(axis=1)
        return Prediction(label, -inputs.logits[np.arange(len(label)), label])
