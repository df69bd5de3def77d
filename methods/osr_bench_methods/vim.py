"""Score a sample by virtual-logit matching (ViM)."""

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.energy import energy
from osr_bench_methods.logit_origin import logit_origin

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
        self.alpha = float(largest / max(self._residual(moved).mean(), 1e-12))

    def predict(self, inputs: Inputs) -> Prediction:
        score = self.alpha * self._residual(inputs.embeddings - self.origin) + energy(inputs.logits)
        return Prediction(inputs.logits.argmax(axis=1), score)

    def _residual(self, moved: Array) -> Array:
        """Return the norm outside the principal space, of embeddings counted from the origin."""
        outside = moved @ self.residual_axes
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", outside, outside)))
