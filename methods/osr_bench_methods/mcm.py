"""Score a sample by the softmax of its cosines with the classes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.errors import UsageError
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench.recipe import GIVEN

if TYPE_CHECKING:
    from torch import Tensor

ROUNDING = 1.01  # A cosine in half precision may be a little above 1.


class Mcm(method.Method):
    """Maximum concept matching (Ming et al., 2022), which is made for `--zero-shot`.

    Formula: c holds the cosines between the embedding and each class's row of the head. Under
    `--zero-shot`, those rows are the embeddings of the prompts. The score is −max softmax(c / τ).
    The method has no rejection rule of its own.

    Departures: there are none under `--zero-shot`. The method also runs on a trained head, which
    the paper does not try. With `--backbone given`, the logits must be the cosines.
    """

    class Params(method.Params):
        temperature: float = Field(1.0, gt=0, description="τ: divides the cosines")

    @property
    def _cosines_are_given(self) -> bool:
        return self.task.backbone.network == GIVEN and not self.task.backbone.frozen

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self._cosines_are_given else ("embeddings", "head")

    @property
    def reads_training_samples(self) -> bool:  # type: ignore[override]
        return self._cosines_are_given

    def fit(self, train: Inputs, validation: Inputs) -> None:
        """Learn nothing, but refuse given logits that are not cosines."""
        if not self._cosines_are_given:
            return
        largest = float(np.abs(train.logits).max())
        if largest > ROUNDING * max(self.params.temperature, 1):
            raise UsageError(
                f"mcm takes given logits for cosines, and these reach {largest:.3g}. If they are "
                "cosines times a scale, give that scale, as in `--set mcm.temperature=100`."
            )

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        from torch.nn.functional import normalize

        cosines = batch.logits
        if not self._cosines_are_given:
            weight, _ = batch.head
            cosines = normalize(batch.embeddings, dim=1) @ normalize(weight, dim=1).T
        probabilities = (cosines.double() / self.params.temperature).softmax(1)
        return Prediction(batch.logits.argmax(1), -probabilities.amax(1))
