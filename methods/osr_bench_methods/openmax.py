"""Score a sample with OpenMax, whose extreme-value detector CROSR uses too."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.errors import abbreviated_list
from osr_bench.method import Array, Batch, Inputs, Prediction
from osr_bench_methods.correct import correct_rows
from osr_bench_methods.logit_origin import logit_origin
from osr_bench_methods.weibull import fit_tails, w_score

if TYPE_CHECKING:
    from torch import Tensor

Distance = Literal["euclidean", "cosine", "eucos"]
FEW_CLASSES = 10  # The published tables that the defaults come from have no more classes.


def distances(x: Tensor, means: Tensor, kind: Distance) -> Tensor:
    """Return the distance from each row of `x` to each row of `means`."""
    products = x @ means.T
    x_squares = x.square().sum(1, keepdim=True)
    mean_squares = means.square().sum(1)

    def euclidean() -> Tensor:
        return (x_squares + mean_squares - 2 * products).clamp(min=0).sqrt()

    def cosine() -> Tensor:
        return 1 - products / (x_squares * mean_squares).sqrt().clamp(min=1e-30)

    if kind == "euclidean":
        return euclidean()
    if kind == "cosine":
        return cosine()
    return euclidean() / 200 + cosine()


def rank_weights(batch: Batch, logits: Tensor, alpha: int) -> Tensor:
    """Return each class's weight max(α + 1 − r, 0)/α, where r = 1 for the largest logit."""
    import torch

    alpha = min(alpha, logits.shape[1])
    leaders = logits.topk(alpha).indices
    weights = batch.tensor(np.arange(alpha, 0, -1) / alpha)
    return torch.zeros_like(logits).scatter(1, leaders, weights.expand_as(leaders))


def _log_sum_exp(x: Tensor) -> Tensor:
    """Return log Σ exp(x) of each row. Unlike torch's, this keeps terms far below the largest."""
    largest, column = x.max(1, keepdim=True)
    return largest[:, 0] + (x - largest).exp().scatter(1, column, 0).sum(1).log1p()


def _warn_of_missed_classes(labels: list[str]) -> None:
    """Warn that no training sample of these classes is classified correctly."""
    if len(labels) == 1:
        message = f"No training sample of class {labels[0]} is correct."
    else:
        listed = abbreviated_list(labels, 8)
        message = f"No training sample of {len(labels)} classes is correct: {listed}."
    warnings.warn(message, stacklevel=3)


class DetectorParams(method.Params):
    """The parameters of OpenMax's detector, which CROSR shares."""

    tail: int = Field(20, ge=1, description="η: largest distances per class in the Weibull fit")
    alpha: int | None = Field(
        None, ge=1, description="α: revise the top α classes by rank; none revises all in full"
    )
    distance: Literal["auto", Distance] = Field(
        "auto", description="eucos is euclidean/200 + cosine; auto goes by the number of classes"
    )
    epsilon: float = Field(0.5, ge=0, le=1, description="ε: lowest accepted probability")


class OpenMax(method.Method):
    """OpenMax (Bendale and Boult, 2016): logits revised by their distance to the class means.

    Formula: for each class k, a Weibull distribution is fitted to the `tail` largest distances of
    the class's correct training samples to their mean. w_k is that distribution function at a
    sample's distance, and a_k is a weight that `alpha` gives the class by its rank. Each logit v_k
    is revised to v'_k = v_k (1 − a_k w_k). The unknown logit is Σ (v_k − v'_k), and p is the
    softmax of all C + 1 logits. A sample is unknown if the unknown class wins, or if max
    p < `epsilon`. The score is log p(unknown).

    Departures: an image is read in one crop instead of ten. On up to ten classes, the defaults
    (Euclidean distance, a_k = 1, ε = 0.5) are those of the published benchmark tables. `alpha=10`
    with `distance=eucos` gives the original code. α is capped at C. A class with no correct sample
    uses all of its samples.

    The unknown logit holds the sum of the revised classes' logits, which says nothing about the
    class and can swamp the rest. So each sample's logits are centred on their mean if more than ten
    classes are revised, or if the mean training logit is far from 0. On more than ten classes the
    default distance is `eucos`, because the short logit vectors of unknowns lie within the
    Euclidean spread of every class. A class with fewer than `tail` samples measures each sample
    against the mean of its other samples, and takes its tail from the distances of all classes.
    """

    version = 2
    compatible_versions = (1,)

    Params = DetectorParams

    @property
    def distance(self) -> Distance:
        """The distance in use, with `auto` resolved."""
        chosen: Distance | Literal["auto"] = self.params.distance
        if chosen != "auto":
            return chosen
        return "euclidean" if self.task.n_classes <= FEW_CLASSES else "eucos"

    def logits(self, batch: Batch) -> Tensor:
        """Return the logits that are revised, in float64."""
        logits = batch.logits.double()
        return logits - logits.mean(1, keepdim=True) if self.centres_logits else logits

    def features(self, batch: Batch) -> Tensor:
        """Return the vectors between which distances are measured."""
        return self.logits(batch)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        n_revised = min(self.params.alpha or self.task.n_classes, self.task.n_classes)
        self.centres_logits = n_revised > FEW_CLASSES or logit_origin(train.logits) != 0
        features = self.map_outputs(train, self.features)
        is_correct = train.logits.argmax(axis=1) == train.y
        tail_size = self.params.tail
        means, tails, missed_classes = [], [], []
        for label, rows in enumerate(correct_rows(train, self.task.n_classes)):
            if not is_correct[rows].any():
                missed_classes.append(str(label))
            members = features[rows]
            mean = members.mean(axis=0)
            means.append(mean)
            tails.append(np.sort(self._distances_within_class(members, mean))[-tail_size:])
        shared_tail = np.sort(np.concatenate(tails))[-tail_size:]
        full_tails = [tail if len(tail) == tail_size else shared_tail for tail in tails]
        self.means = np.stack(means)
        self.weibulls = fit_tails(full_tails)
        if missed_classes:
            _warn_of_missed_classes(missed_classes)

    def _distances_within_class(self, members: Array, mean: Array) -> Array:
        """Return each member's distance to its class's mean.

        In a class with fewer than `tail` members, each member is left out of that mean.
        """
        import torch

        x = torch.from_numpy(members)
        if 1 < len(x) < self.params.tail:
            means_of_others = (x.sum(0) - x) / (len(x) - 1)
            return distances(x, means_of_others, self.distance).diagonal().numpy()
        return distances(x, torch.from_numpy(mean[None]), self.distance)[:, 0].numpy()

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        import torch

        logits = self.logits(batch)
        class_distances = distances(self.features(batch), batch.tensor(self.means), self.distance)
        moved_to_unknown = logits * w_score(class_distances, batch.tensor(self.weibulls))
        if self.params.alpha is not None:
            moved_to_unknown = moved_to_unknown * rank_weights(batch, logits, self.params.alpha)
        revised = logits - moved_to_unknown
        unknown = moved_to_unknown.sum(1, keepdim=True)
        # Logits are counted from the unknown logit, so that high probabilities do not round to 1.
        relative = torch.cat([revised - unknown, torch.zeros_like(unknown)], 1)
        score = -_log_sum_exp(relative)
        best_known = relative[:, :-1].amax(1)
        reject = (best_known < 0) | ((best_known + score).exp() < self.params.epsilon)
        # An outlier's revised logits are all near 0, and no longer say which class is nearest.
        label = torch.where(reject, logits.argmax(1), revised.argmax(1))
        return Prediction(label, score, reject)
