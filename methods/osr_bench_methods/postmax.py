"""Score a sample by its largest logit over its embedding's length, as a probability."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Batch, Inputs, Method, Prediction
from osr_bench_methods.correct import correct_rows
from osr_bench_methods.logit_origin import logit_origin
from osr_bench_methods.tensors import lengths

if TYPE_CHECKING:
    from torch import Tensor


class PostMax(Method):
    """PostMax (Cruz et al., 2024).

    Formula: for the embedding h, let s = max(logits) / ‖h‖₂. One generalised Pareto distribution F,
    with free shape, location and scale, is fitted to s on the correct training samples. The score
    is 1 − F(s). The method has no rejection rule of its own.

    Departures: outside the support of F the scores would tie, so the signed distance to the support
    is added. The score therefore ranks samples as −s does. A class with no correct sample uses all
    of its samples. Logits whose training mean is far from 0 are first shifted towards 0, because s
    would otherwise measure little but the embedding's length.
    """

    version = 2
    compatible_versions = (1,)

    needs = ("embeddings",)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from scipy.stats import genpareto

        rows = np.concatenate(correct_rows(train, self.task.n_classes))
        self.origin = logit_origin(train.logits)
        self.pareto = np.array(genpareto.fit(self.map_outputs(train, self._normalised_logit)[rows]))

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        # These are tensors, because an ONNX graph would round plain numbers to float32.
        shape, location, scale = batch.tensor(self.pareto).unbind()
        s = self._normalised_logit(batch)
        within = s.maximum(location)
        if self.pareto[0] < 0:
            within = within.minimum(location - scale / shape)
        z = (within - location) / scale
        log_survival = -(shape * z).clamp(min=-1).log1p() / shape if self.pareto[0] else -z
        return Prediction(batch.logits.argmax(1), log_survival.exp() + (within - s))

    def _normalised_logit(self, batch: Batch) -> Tensor:
        """Return the largest logit, counted from `origin`, divided by the embedding's length."""
        largest = batch.logits.amax(1).double() - batch.tensor(np.array([self.origin]))
        return largest / lengths(batch.embeddings)
