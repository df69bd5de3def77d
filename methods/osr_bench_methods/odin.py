"""Temperature scaling after a small step that raises the confidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction
from osr_bench_methods.softmax import doubt

if TYPE_CHECKING:
    from torch import Tensor


class Odin(method.Method):
    """ODIN (Liang, Li and Srikant, 2018).

    Formula: g is the gradient, with respect to the sample x, of the cross-entropy of logits / T
    against the predicted class. x′ = x − ε sign(g), where a zero counts as positive.
    score = 1 − max softmax(logits(x′) / T). It has no rule of its own.

    Departures: T and ε are not tuned on outliers. ε is in the units of images in [0, 1], which is
    the authors' ε/σ after normalisation, or in those of a vector's features. The network runs in
    float32, twice forward and once backward. The label is the backbone's on x.
    """

    class Params(method.Params):
        temperature: float = Field(1000.0, gt=0, description="T")
        epsilon: float = Field(0.0014, ge=0, description="ε: size of the step")

    needs = ("samples",)

    def predict(self, inputs: Inputs) -> Prediction:
        logits = self.map_batches(inputs.rows, self._after_the_step, gradients=True)
        score = doubt(logits.astype(np.float64) / self.params.temperature)
        return Prediction(inputs.logits.argmax(axis=1), score)

    def _after_the_step(self, x: Tensor) -> Tensor:
        import torch

        scaled = self.network(x)["logits"] / self.params.temperature
        loss = torch.nn.functional.cross_entropy(scaled, scaled.argmax(1), reduction="sum")
        (slope,) = torch.autograd.grad(loss, x)
        with torch.no_grad():
            step = torch.where(slope >= 0, self.params.epsilon, -self.params.epsilon)
            logits: Tensor = self.network(x - step)["logits"]
        return logits
