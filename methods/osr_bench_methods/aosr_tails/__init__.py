"""Run AOSR with one known class, on how rare a few scores are among the validation samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from osr_bench.errors import UsageError
from osr_bench.method import Array, Batch, Inputs, Method, Prediction
from osr_bench_methods.aosr.head import decide, head_logits, stored_layers
from osr_bench_methods.aosr.params import RiskParams
from osr_bench_methods.aosr_tails.surprise import surprise, surprise_table
from osr_bench_methods.layer_distances import (
    layer_distances,
    layer_gaussians,
    pooled,
    standardised,
    training_subset,
)
from osr_bench_methods.neighbours import kth_distance, unit_length

if TYPE_CHECKING:
    from torch import Tensor


class AosrTails(Method):
    """The backbone's label, and one-class AOSR on the tail probabilities of a few scores.

    Formula: the scores are minus the maximum logit, the distance to the k-th nearest normalised
    training embedding and, on request, the layer statistic of `aosr-deep`. Each score becomes the
    surprise −log p, where p is the share of the validation samples that score at least as high.
    Past the highest validation score, p falls exponentially. AOSR's head is fitted on the surprises
    of the validation samples, which it treats as one class. The head gives the final score and the
    rejection rule. `combine=sum` adds the surprises instead, and has no rejection rule.

    Departures: this method is ours, and is in no paper. The variant `scores=all` was one of about
    25 ideas that were tried with the default columns of `cifar10` and CIFAR-100 in view, so its
    figures there may be optimistic. The default scores, k and β were chosen on held-out known
    classes. k is at most half the size of the smallest class.
    """

    version = 2

    class Params(RiskParams):
        scores: Literal["logit+neighbour", "logit+layers", "neighbour+layers", "all"] = Field(
            "logit+neighbour", description="the scores to use; the layers need images"
        )
        combine: Literal["aosr", "sum"] = Field("aosr", description="how the scores become one")
        k: int = Field(5, ge=1, description="rank of the neighbour whose distance counts")
        pooling: Literal["max", "mean"] = Field("max", description="how the layers are joined")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self._uses("layers") and not self.task.kind.is_image:
            raise UsageError(
                "The layer statistic of aosr-tails needs images. Leave `scores` unset."
            )

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        needs = []
        if self._uses("neighbour"):
            needs.append("embeddings")
        if self._uses("layers"):
            needs.append("moments")
        return tuple(needs)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        rows = training_subset(len(train.y), self.task.seed)
        self.state: dict[str, Array] = {}
        if self._uses("neighbour"):
            smallest_class = np.unique(train.y[rows], return_counts=True)[1].min()
            k = np.clip(smallest_class // 2, 1, self.params.k)
            self.state |= {"bank": unit_length(train.embeddings[rows]), "k": np.array(k)}
        if self._uses("layers"):
            summaries = self.layer_moments(train.rows.take(rows))
            self.state |= layer_gaussians(summaries, train.y[rows], self.task.n_classes)
            layers = self.map_outputs(validation, lambda batch: layer_distances(batch, self.state))
            self.state |= {"mean": layers.mean(axis=0), "spread": layers.std(axis=0) + 1e-12}
            validation = replace(validation, outputs={**validation.outputs, "layers": layers})
        scores = self.map_outputs(
            validation, lambda batch: self._scores(batch, batch.outputs.get("layers"))
        )
        self.state["reference"] = np.sort(scores.T)
        if self.params.combine == "aosr":
            scored = replace(validation, outputs={**validation.outputs, "scores": scores})
            self._fit_head(
                self.map_outputs(
                    scored, lambda batch: self._surprises(batch, batch.outputs["scores"])
                )
            )

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        label = batch.logits.argmax(1)
        layers = layer_distances(batch, self.state) if self._uses("layers") else None
        surprises = self._surprises(batch, self._scores(batch, layers))
        if self.params.combine == "sum":
            return Prediction(label, surprises.sum(1))
        verdict = decide(head_logits(stored_layers(batch, self.state, "head/"), surprises))
        return Prediction(label, verdict.score, verdict.reject)

    def save(self) -> dict[str, Array]:
        return self.state

    def load(self, state: Mapping[str, Array]) -> None:
        self.state = dict(state)

    def _uses(self, score: str) -> bool:
        """Return whether the parameter `scores` includes "logit", "neighbour" or "layers"."""
        return self.params.scores == "all" or score in self.params.scores.split("+")

    def _fit_head(self, surprises: Array) -> None:
        from osr_bench_methods.aosr.fitting import fit_head

        fitted = fit_head(
            surprises,
            y=np.zeros(len(surprises), np.int64),
            n_classes=1,
            params=self.params,
            centre=False,
            seed=self.task.seed,
            device=self.task.device,
        )
        self.state |= {f"head/{index}": layer for index, layer in enumerate(fitted.layers)}

    def _scores(self, batch: Batch, layers: Tensor | None) -> Tensor:
        """Return a column for each score in use. `layers` holds any distances of inner layers."""
        import torch

        scores = []
        if self._uses("logit"):
            scores.append(-batch.logits.amax(1).double())
        if self._uses("neighbour"):
            bank, k = batch.tensor(self.state["bank"]), int(self.state["k"])
            scores.append(kth_distance(batch.embeddings, bank, k))
        if layers is not None:
            scores.append(pooled(standardised(batch, layers, self.state), self.params.pooling))
        return torch.stack(scores, 1)

    def _surprises(self, batch: Batch, scores: Tensor) -> Tensor:
        """Return the surprise of each score."""
        import torch

        surprises = [
            surprise(scores[:, column], batch.tensor(surprise_table(reference)))
            for column, reference in enumerate(self.state["reference"])
        ]
        return torch.stack(surprises, 1)
