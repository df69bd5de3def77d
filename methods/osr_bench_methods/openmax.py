"""OpenMax, whose extreme-value detector CROSR uses too."""

import warnings
from typing import Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench_methods.weibull import fit_tails, w_score

Distance = Literal["euclidean", "cosine", "eucos"]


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
    distance: Distance = Field("euclidean", description="eucos is euclidean/200 + cosine")
    epsilon: float = Field(0.5, ge=0, le=1, description="ε: lowest accepted probability")


class OpenMax(method.Method):
    """OpenMax (Bendale and Boult, 2016): logits revised by their distance to the class means.

    Formula: w_k is a Weibull distribution fitted to the `tail` largest distances of class k's
    correct training samples to their mean. v'_k = v_k (1 − a_k w_k), the unknown logit is
    Σ (v_k − v'_k), and p is the softmax of all C + 1. Unknown if the unknown class wins or
    max p < `epsilon`. The score is log p(unknown).

    Departures: one crop instead of ten. The defaults (Euclidean distance, a_k = 1, ε = 0.5) are
    those of the published benchmark tables; `alpha=10` with `distance=eucos` is the original code.
    α is capped at C. A class with no correct sample uses all of its samples.
    """

    Params = DetectorParams

    def features(self, inputs: Inputs) -> Array:
        return inputs.logits.astype(np.float64)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        features, correct = self.features(train), train.logits.argmax(axis=1) == train.y
        means, tails, wrong = [], [], []
        for label in range(self.task.n_classes):
            members = train.y == label
            if (members & correct).any():
                members &= correct
            else:
                wrong.append(str(label))
            x = features[members]
            means.append(x.mean(axis=0))
            spread = distances(x, means[-1][None], self.params.distance)[:, 0]
            tails.append(np.sort(spread)[-self.params.tail :])
        self.means, self.weibulls = np.stack(means), fit_tails(tails)
        if wrong:
            which = f"class {wrong[0]}" if len(wrong) == 1 else f"{len(wrong)} classes"
            listed = f": {', '.join(wrong[:8])}{', ...' * (len(wrong) > 8)}" * (len(wrong) > 1)
            warnings.warn(f"No training sample of {which} is correct{listed}.", stacklevel=2)

    def predict(self, inputs: Inputs) -> Prediction:
        from scipy.special import logsumexp

        logits = inputs.logits.astype(np.float64)
        spread = distances(self.features(inputs), self.means, self.params.distance)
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
