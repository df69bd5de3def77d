"""Run AOSR on an encoding that also says how unusual a sample is inside the network."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from osr_bench.method import Array, Batch, Inputs, Method, Prediction
from osr_bench_methods.aosr.head import head_logits, predict_beside_backbone, stored_layers
from osr_bench_methods.aosr.params import PenalisedParams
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

NEIGHBOUR = 20


class AosrDeep(Method):
    """AOSR on centred logits joined to a few statistics of the backbone's inner layers.

    Formula: each inner layer is summarised by its channels' means and deviations. The logarithm of
    that summary's Mahalanobis distance to the predicted class is standardised, and `pooling` joins
    the layers' values into one coordinate. A second coordinate is the standardised distance to the
    20th nearest training embedding. Both coordinates are raised to at least `hinge`, and joined to
    the centred logits. AOSR's head is fitted on this encoding of the validation samples. The head
    pays the penalty of `aosr`, except for the unknown class's weights on the two added coordinates.
    The score, the rejection rule and the label are formed as in `aosr`.

    Departures: this method is ours, and is in no paper. The defaults of `pooling`, `hinge` and
    `neighbours` were chosen on CIFAR-10 with three known classes held out. β was chosen on the
    folds of MNIST and CIFAR-10. The quantile t is the same as in `aosr`.
    """

    version = 3
    compatible_versions = (1, 2)

    class Params(PenalisedParams):
        pooling: Literal["max", "mean"] = Field("max", description="how the layers are joined")
        hinge: float = Field(
            1.0, description="least value of an added coordinate, in standard deviations"
        )
        neighbours: bool = Field(True, description="add the neighbour distance")

    images_only = True
    needs = ("embeddings", "moments")

    _decide = staticmethod(predict_beside_backbone)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench_methods.aosr.fitting import fit_head

        rows = training_subset(len(train.y), self.task.seed)
        self.state = {"bank": unit_length(train.embeddings[rows])}
        smallest_class = np.unique(train.y[rows], return_counts=True)[1].min()
        if self.params.neighbours and smallest_class < NEIGHBOUR:
            warnings.warn(
                f"The {NEIGHBOUR}th neighbour lies in another class, as the smallest has "
                f"{smallest_class} training samples. Try aosr-deep.neighbours=false.",
                stacklevel=2,
            )
        summaries = self.layer_moments(train.rows.take(rows))
        self.state |= layer_gaussians(summaries, train.y[rows], self.task.n_classes)
        distances = self.map_outputs(validation, self._distances)
        self.state |= {"mean": distances.mean(axis=0), "spread": distances.std(axis=0) + 1e-12}
        with_distances = replace(validation, outputs={**validation.outputs, "distances": distances})
        encoding = self.map_outputs(
            with_distances, lambda batch: self._encoding(batch, batch.outputs["distances"])
        )
        fitted = fit_head(
            encoding,
            validation.y,
            self.task.n_classes,
            self.params,
            centre=False,
            seed=self.task.seed,
            device=self.task.device,
            penalty=self.params.penalty,
        )
        self.state |= {f"head/{index}": layer for index, layer in enumerate(fitted.layers)}

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        encoding = self._encoding(batch, self._distances(batch))
        logits = head_logits(stored_layers(batch, self.state, "head/"), encoding)
        return self._decide(logits, batch.logits)

    def save(self) -> dict[str, Array]:
        return self.state

    def load(self, state: Mapping[str, Array]) -> None:
        self.state = dict(state)

    def _distances(self, batch: Batch) -> Tensor:
        """Return a column of distances for each layer, and a last column for the neighbour."""
        import torch

        neighbour = kth_distance(batch.embeddings, batch.tensor(self.state["bank"]), NEIGHBOUR)
        return torch.cat([layer_distances(batch, self.state), neighbour[:, None]], 1)

    def _encoding(self, batch: Batch, distances: Tensor) -> Tensor:
        """Return what the head reads: the centred logits, and then the added coordinates."""
        import torch

        distances = standardised(batch, distances, self.state)
        added = [pooled(distances[:, :-1], self.params.pooling)]
        if self.params.neighbours:
            added.append(distances[:, -1])
        logits = batch.logits.double()
        centred = logits - logits.mean(1, keepdim=True)
        # Without the hinge, a linear head may learn that being unusually typical means unknown.
        return torch.cat([centred, torch.stack(added, 1).clamp(min=self.params.hinge)], 1)
