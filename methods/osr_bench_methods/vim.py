"""Score a sample by virtual-logit matching (ViM)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench_methods.logit_origin import logit_origin
from osr_bench_methods.tensors import lengths

if TYPE_CHECKING:
    from torch import Tensor

# A singular value below this share of the largest is float32's rounding. A head whose rows add up
# to 0 has such a value, and inverting it would move the origin so far that the embeddings lose
# every digit.
ROUNDING = 1e-6


class Vim(method.Method):
    """ViM (Wang et al., 2022): what the embedding has outside its principal space, as a logit.

    Formula: the origin is moved to −W⁺b, for the head's weights W and bias b. The residual r is the
    embedding's norm outside the first `dimensions` principal axes of the training set. The score is
    αr − log Σ exp(logits), where α is the mean largest training logit divided by the mean training
    r. The method has no rejection rule of its own.

    Departures: `dimensions` defaults to half the embedding's width. Logits whose training mean is
    far from 0 are first shifted towards 0, because a negative α would reverse the ranking.
    """

    version = 2
    compatible_versions = (1,)

    class Params(method.Params):
        dimensions: int | None = Field(None, ge=1, description="size of the principal space")

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        weight, bias = last_layer(self.network)
        shift = logit_origin(train.logits)
        self.origin = (-np.linalg.pinv(weight, ROUNDING) @ (bias - shift)).astype(np.float32)
        moved = train.embeddings - self.origin
        width = len(self.origin)
        n_principal = self.params.dimensions or width // 2
        if n_principal >= width:
            raise ValueError(f"vim.dimensions must be below the embedding's width, {width}.")
        # The axes come in the order of rising variance, so the principal axes are the last.
        _, axes = np.linalg.eigh((moved.T @ moved).astype(np.float64))
        self.residual_axes = axes[:, : width - n_principal].astype(np.float32)
        largest = train.logits.max(axis=1).mean() - shift
        self.alpha = float(largest / self.map_outputs(train, self._residual).mean())

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        score = self.alpha * self._residual(batch) - batch.logits.logsumexp(1)
        return Prediction(batch.logits.argmax(1), score)

    def _residual(self, batch: Batch) -> Tensor:
        """Return the norm that each embedding has outside the principal space."""
        moved = batch.embeddings - batch.tensor(self.origin)
        return lengths(moved.float() @ batch.tensor(self.residual_axes))
