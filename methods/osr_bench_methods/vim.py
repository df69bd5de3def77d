"""Virtual-logit matching."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.energy import energy


class Vim(method.Method):
    """ViM (Wang et al., 2022): what the embedding has outside its principal space, as a logit.

    Formula: with the origin moved to −W⁺b, r is the embedding's norm outside the first `dimensions`
    principal axes of the training set. score = αr − log Σ exp(logits), where α is the mean largest
    training logit over the mean training r. It has no rule of its own.

    Departures: `dimensions` defaults to half the embedding's width.
    """

    class Params(method.Params):
        dimensions: int | None = Field(None, ge=1, description="of the principal space")

    needs = ("embeddings", "head")

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench.networks import last_layer

        weight, bias = last_layer(self.network)
        self.origin = (-np.linalg.pinv(weight) @ bias).astype(np.float32)
        moved, width = train.embeddings - self.origin, len(self.origin)
        kept = self.params.dimensions or width // 2
        if kept >= width:
            raise ValueError(f"vim.dimensions must be below the embedding's width, {width}.")
        axes = np.linalg.eigh((moved.T @ moved).astype(np.float64))[1]  # by rising variance
        self.residual_axes = axes[:, : width - kept].astype(np.float32)
        self.alpha = float(
            train.logits.max(axis=1).mean() / max(self._residual(moved).mean(), 1e-12)
        )

    def predict(self, inputs: Inputs) -> Prediction:
        score = self.alpha * self._residual(inputs.embeddings - self.origin) + energy(inputs.logits)
        return Prediction(inputs.logits.argmax(axis=1), score)

    def _residual(self, moved: Array) -> Array:
        outside = moved @ self.residual_axes
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", outside, outside)))
