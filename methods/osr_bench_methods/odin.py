"""Score a sample by temperature scaling, after a small step that raises the confidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from osr_bench import method
from osr_bench.method import Inputs, Prediction
from osr_bench_methods.softmax import softmax_score

if TYPE_CHECKING:
    from torch import Tensor


class Odin(method.Method):
    """ODIN (Liang, Li and Srikant, 2018).

    Formula: g is the gradient, with respect to the sample x, of the cross-entropy of logits / T
    against the predicted class. The sample is moved to x′ = x − ε sign(g), where a zero counts as
    positive. The score is 1 − max softmax(logits(x′) / T). The method has no rejection rule of its
    own.

    Departures: T and ε are not tuned on outliers. For images, ε is in the units of pixels in [0,
    1], which equals the authors' step of ε/σ after normalisation. For vectors, ε is in the units of
    the features. The network runs in float32, twice forward and once backward. The label is the
    backbone's label for x.
    """

    class Params(method.Params):
        temperature: float = Field(1000.0, gt=0, description="T: divides the logits")
        epsilon: float = Field(0.0014, ge=0, description="ε: size of the step")

    needs = ("samples",)
    why_no_graph = "it takes a gradient for each sample"

    def predict(self, inputs: Inputs) -> Prediction:
        import torch

        logits = self.map_batches(inputs.rows, self._logits_after_step, gradients=True)
        score = softmax_score(torch.from_numpy(logits).double() / self.params.temperature)
        return Prediction(inputs.logits.argmax(axis=1), score.numpy())

    def _logits_after_step(self, x: Tensor) -> Tensor:
        import torch

        scaled = self.network(x)["logits"] / self.params.temperature
        loss = torch.nn.functional.cross_entropy(scaled, scaled.argmax(1), reduction="sum")
        (gradient,) = torch.autograd.grad(loss, x)
        with torch.no_grad():
            step = torch.where(gradient >= 0, self.params.epsilon, -self.params.epsilon)
            logits: Tensor = self.network(x - step)["logits"]
        return logits
