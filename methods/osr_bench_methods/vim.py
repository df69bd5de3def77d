"""Virtual-logit matching."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.energy import energy
from osr_bench_methods.logit_origin import logit_origin

# Smaller singular values, relative to the largest, are float32's rounding. A head whose rows add up
# to 0 has one, and its inverse would move the origin so far that the embeddings lose every digit.
ROUNDING = 1e-6


class Vim(method.Method):
    """ViM (Wang et al., 2022): what the embedding has outside its principal space, as a logit.

    Formula: with the origin moved to −W⁺b, r is the embedding's norm outside the first `dimensions`
    principal axes of the training set. score = αr − log Σ exp(logits), where α is the mean largest
    training logit over the mean training r. It has no rule of its own.

    Departures: `dimensions` defaults to half the embedding's width. Logits whose training mean is
    far from 0 are first shifted towards 0, because a negative α would reverse the ranking.
    """

    version = 2
    compatible_versions = (1,)

    class Params(method.Params):
        dimensions: int | None = Field(None, ge=1, description="of the principal space")

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        weight, bias = last_layer(self.network)
        shift = logit_origin(train.logits)
        self.origin = (-np.linalg.pinv(weight, ROUNDING) @ (bias - shift)).astype(np.float32)
        moved, width = train.embeddings - self.origin, len(self.origin)
        kept = self.params.dimensions or width // 2
        if kept >= width:
            raise ValueError(f"vim.dimensions must be below the embedding's width, {width}.")
        axes = np.linalg.eigh((moved.T @ moved).astype(np.float64))[1]  # by rising variance
        self.residual_axes = axes[:, : width - kept].astype(np.float32)
        largest = train.logits.max(axis=1).mean() - shift
        self.alpha = float(largest / max(self._residual(moved).mean(), 1e-12))

    def predict(self, inputs: Inputs) -> Prediction:
        score = self.alpha * self._residual(inputs.embeddings - self.origin) + energy(inputs.logits)
        return Prediction(inputs.logits.argmax(axis=1), score)

    def _residual(self, moved: Array) -> Array:
        outside = moved @ self.residual_axes
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", outside, outside)))
