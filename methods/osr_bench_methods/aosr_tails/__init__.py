"""AOSR with one known class, on how rare a few scores are among the validation samples."""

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
from osr_bench_methods.layer_distances import layer_distances, layer_gaussians, some_rows
from osr_bench_methods.neighbours import kth_distance, unit


class AosrTails(Method):
    """The backbone's label, and one-class AOSR on the tail probabilities of a few scores.

    Formula: the scores are minus the maximum logit, the distance to the k-th nearest normalised
    training embedding and, on request, the layer statistic of `aosr-deep`. Each becomes −log p,
    where p is the share of the validation samples that score as high. Past the highest of them, p
    falls exponentially. AOSR's head is fitted on the validation samples' values, as one class. It
    gives the score and the rule. `combine=sum` adds the values instead, and has no rule.

    Departures: this method is ours, and in no paper. With `scores=all` it was one of about 25 ideas
    that were tried with the default columns of `cifar10` and CIFAR-100 in view, so its figures
    there may be optimistic. Held-out classes chose the default scores, k and β. k is at most
    half the smallest class.
    """

    version = 2  # version 1, on which `select` ran, had k = 20

    class Params(RiskParams):
        scores: Literal["logit+neighbour", "logit+layers", "neighbour+layers", "all"] = Field(
            "logit+neighbour", description="those to use; the layers need images"
        )
        combine: Literal["aosr", "sum"] = Field("aosr", description="how the scores become one")
        k: int = Field(5, ge=1, description="which neighbour")
        pooling: Literal["max", "mean"] = Field("max", description="of the layers")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._used = self.params.scores.replace("all", "logit+neighbour+layers").split("+")
        reads = {"neighbour": "embeddings", "layers": "moments"}
        self.needs = tuple(reads[score] for score in self._used if score in reads)
        if "layers" in self._used and not self.task.kind.is_image:
            raise UsageError(
                "The layer statistic of aosr-tails needs images. Leave `scores` unset."
            )

    def fit(self, train: Inputs, validation: Inputs) -> None:
        rows = some_rows(len(train.y), self.task.seed)
        self.state: dict[str, Array] = {}
        if "neighbour" in self._used:
            smallest = np.unique(train.y[rows], return_counts=True)[1].min()
            k = np.clip(smallest // 2, 1, self.params.k)
            self.state |= {"bank": unit(train.embeddings[rows]), "k": np.array(k)}
        if "layers" in self._used:
            summaries = self.layer_moments(train.rows.take(rows))
            self.state |= layer_gaussians(summaries, train.y[rows], self.task.n_classes)
        layers = self._layers(validation)
        if layers is not None:
            self.state |= {"mean": layers.mean(axis=0), "spread": layers.std(axis=0) + 1e-12}
        scores = self._scores(validation, layers)
        self.state["reference"] = np.sort(scores)
        if self.params.combine == "aosr":
            self._fit_head(self._surprises(scores))

    def predict(self, inputs: Inputs) -> Prediction:
        label = inputs.logits.argmax(axis=1)
        surprises = self._surprises(self._scores(inputs, self._layers(inputs)))
        if self.params.combine == "sum":
            return Prediction(label, surprises.sum(axis=1))
        head = [self.state[name] for name in sorted(self.state) if name.startswith("head/")]
        verdict = decide(head_logits(head, surprises))
        return Prediction(label, verdict.score, verdict.reject)

    def save(self) -> dict[str, Array]:
        return self.state

    def load(self, state: Mapping[str, Array]) -> None:
        self.state = dict(state)

    def _fit_head(self, surprises: Array) -> None:
        from osr_bench_methods.aosr.fitting import fit_head

        known, task = np.zeros(len(surprises), np.int64), self.task
        fitted = fit_head(
            surprises, known, 1, self.params, centre=False, seed=task.seed, device=task.device
        )
        self.state |= {f"head/{index}": layer for index, layer in enumerate(fitted.layers)}

    def _layers(self, inputs: Inputs) -> Array | None:
        if "layers" not in self._used:
            return None
        summaries = self.layer_moments(inputs.rows)
        return layer_distances(summaries, inputs.logits.argmax(axis=1), self.state)

    def _scores(self, inputs: Inputs, layers: Array | None) -> Array:
        """A row for each score in use."""
        scores = []
        if "logit" in self._used:
            scores.append(-inputs.logits.max(axis=1))
        if "neighbour" in self._used:
            bank, k = self.state["bank"], int(self.state["k"])
            scores.append(kth_distance(inputs.embeddings, bank, k, self.task.device))
        if layers is not None:
            z = (layers - self.state["mean"]) / self.state["spread"]
            scores.append((np.max if self.params.pooling == "max" else np.mean)(z, axis=1))
        return np.array(scores, np.float64)

    def _surprises(self, scores: Array) -> Array:
        return np.column_stack(list(map(surprise, scores, self.state["reference"])))
