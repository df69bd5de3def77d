"""OpenMax, whose extreme-value detector CROSR uses too."""

import warnings
from typing import Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.errors import some
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.correct import correct_rows
from osr_bench_methods.logit_origin import logit_origin
from osr_bench_methods.weibull import fit_tails, w_score

Distance = Literal["euclidean", "cosine", "eucos"]
FEW_CLASSES = 10  # as in the published tables that the defaults come from


def distances(x: Array, means: Array, kind: Distance) -> Array:
    """From each row of `x` to each row of `means`."""
    products = x @ means.T
    own, other = np.einsum("ij,ij->i", x, x)[:, None], np.einsum("ij,ij->i", means, means)
    result = np.zeros_like(products)
    if kind != "cosine":
        result += np.sqrt(np.maximum(own + other - 2 * products, 0)) / (
            200 if kind == "eucos" else 1
        )
    if kind != "euclidean":
        result += 1 - products / np.maximum(np.sqrt(own * other), 1e-300)
    return result


def rank_weights(logits: Array, alpha: int) -> Array:
    """(α + 1 − r)/α for the class of rank r, and no less than 0."""
    alpha = min(alpha, logits.shape[1])
    ranks = np.argsort(np.argsort(-logits, axis=1, kind="stable"), axis=1)
    return np.maximum(alpha - ranks, 0) / alpha


class DetectorParams(method.Params):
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

    Formula: w_k is a Weibull distribution fitted to the `tail` largest distances of class k's
    correct training samples to their mean. v'_k = v_k (1 − a_k w_k), the unknown logit is
    Σ (v_k − v'_k), and p is the softmax of all C + 1. Unknown if the unknown class wins or
    max p < `epsilon`. The score is log p(unknown).

    Departures: one crop instead of ten. On up to ten classes, the defaults (Euclidean distance,
    a_k = 1, ε = 0.5) are those of the published benchmark tables; `alpha=10` with `distance=eucos`
    is the original code. α is capped at C. A class with no correct sample uses all of its samples.

    The unknown logit holds the sum of the revised classes' logits, which says nothing about the
    class and can swamp the rest. So each sample's logits are centred on their mean if more than ten
    classes are revised, or if the mean training logit is far from 0. On more than ten classes the
    default distance is `eucos`, because the short logit vectors of unknowns lie within the
    Euclidean spread of every class. A class with fewer than `tail` samples measures each of them
    against the mean of the others, and takes its tail from the distances of all classes.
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

    def logits(self, inputs: Inputs) -> Array:
        """Return the logits that are revised, in float64."""
        logits = inputs.logits.astype(np.float64)
        if self.centres_logits:
            logits -= logits.mean(axis=1, keepdims=True)
        return logits

    def features(self, inputs: Inputs) -> Array:
        """Return the vectors between which distances are measured."""
        return self.logits(inputs)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        n_revised = min(self.params.alpha or self.task.n_classes, self.task.n_classes)
        self.centres_logits = n_revised > FEW_CLASSES or logit_origin(train.logits) != 0
        features, correct = self.features(train), train.logits.argmax(axis=1) == train.y
        tail = self.params.tail
        means, tails, wrong = [], [], []
        for label, rows in enumerate(correct_rows(train, self.task.n_classes)):
            if not correct[rows].any():
                wrong.append(str(label))
            members = features[rows]
            means.append(members.mean(axis=0))
            if 1 < len(members) < tail:
                others_means = (members.sum(axis=0) - members) / (len(members) - 1)
                spread = distances(members, others_means, self.distance).diagonal()
            else:
                spread = distances(members, means[-1][None], self.distance)[:, 0]
            tails.append(np.sort(spread)[-tail:])
        shared_tail = np.sort(np.concatenate(tails))[-tail:]
        self.means = np.stack(means)
        self.weibulls = fit_tails([own if len(own) == tail else shared_tail for own in tails])
        if wrong:
            which = f"class {wrong[0]}" if len(wrong) == 1 else f"{len(wrong)} classes"
            listed = f": {some(wrong, 8)}" if len(wrong) > 1 else ""
            warnings.warn(f"No training sample of {which} is correct{listed}.", stacklevel=2)

    def predict(self, inputs: Inputs) -> Prediction:
        from scipy.special import logsumexp

        logits = self.logits(inputs)
        spread = distances(self.features(inputs), self.means, self.distance)
        taken = logits * w_score(spread, self.weibulls)
        if self.params.alpha is not None:
            taken *= rank_weights(logits, self.params.alpha)
        revised, unknown = logits - taken, taken.sum(axis=1)
        # Counted from the unknown logit, so that probabilities near 1 do not all round to it.
        relative = np.column_stack([revised - unknown[:, None], np.zeros(len(logits))])
        score, best = -logsumexp(relative, axis=1), relative[:, :-1].max(axis=1)
        reject = (best < 0) | (np.exp(best + score) < self.params.epsilon)
        # An outlier's revised logits are all near 0, and no longer say which class is nearest.
        label = np.where(reject, logits.argmax(axis=1), revised.argmax(axis=1))
        return Prediction(label, score, reject)
