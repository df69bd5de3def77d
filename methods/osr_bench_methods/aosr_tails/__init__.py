"""Run AOSR with one known class, on how rare a few scores are among the validation samples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from osr_bench.errors import UsageError
from osr_bench.method import Array, Inputs, Method, Prediction
from osr_bench_methods.aosr.head import decide, head_logits
from osr_bench_methods.aosr.params import RiskParams
from osr_bench_methods.aosr_tails.surprise import surprise
from osr_bench_methods.layer_distances import layer_distances, layer_gaussians, training_subset
from osr_bench_methods.neighbours import kth_distance, unit_length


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
        layers = self._layer_distances(validation)
        if layers is not None:
            self.state |= {"mean": layers.mean(axis=0), "spread": layers.std(axis=0) + 1e-12}
        scores = self._scores(validation, layers)
        self.state["reference"] = np.sort(scores)
        if self.params.combine == "aosr":
            self._fit_head(self._surprises(scores))

    def predict(self, inputs: Inputs) -> Prediction:
        label = inputs.logits.argmax(axis=1)
        surprises = self._surprises(self._scores(inputs, self._layer_distances(inputs)))
        if self.params.combine == "sum":
            return Prediction(label, surprises.sum(axis=1))
        head = [self.state[name] for name in sorted(self.state) if name.startswith("head/")]
        verdict = decide(head_logits(head, surprises))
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

    def _layer_distances(self, inputs: Inputs) -> Array | None:
        """Return a column of distances for each inner layer, or None if the layers are not used."""
        if not self._uses("layers"):
            return None
        summaries = self.layer_moments(inputs.rows)
        return layer_distances(summaries, inputs.logits.argmax(axis=1), self.state)

    def _scores(self, inputs: Inputs, layers: Array | None) -> Array:
        """Return a row for each score in use, with a column for each sample."""
        scores = []
        if self._uses("logit"):
            scores.append(-inputs.logits.max(axis=1))
        if self._uses("neighbour"):
            bank, k = self.state["bank"], int(self.state["k"])
            scores.append(kth_distance(inputs.embeddings, bank, k, self.task.device))
        if layers is not None:
            standardised = (layers - self.state["mean"]) / self.state["spread"]
            pool = np.max if self.params.pooling == "max" else np.mean
            scores.append(pool(standardised, axis=1))
        return np.array(scores, np.float64)

    def _surprises(self, scores: Array) -> Array:
        """Return a row for each sample, with the surprise of each of its scores."""
        return np.column_stack(list(map(surprise, scores, self.state["reference"])))
