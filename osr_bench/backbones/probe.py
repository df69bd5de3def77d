"""Fit a linear probe, which is a logistic regression on standardised embeddings."""

import copy
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from osr_bench.dataset import Array

# The search tries these values of scikit-learn's C, which is the inverse of the penalty.
STRENGTHS = 10.0 ** np.arange(-4, 3.5, 0.5)
PATIENCE = 2  # The search ends when this many values of C in a row bring no gain.


@dataclass(frozen=True)
class Probe:
    """A probe is a linear head: logits = embeddings @ weight.T + bias.

    The embeddings are taken as the network gives them, without standardisation.
    """

    weight: Array
    bias: Array
    c: float

    def logits(self, embeddings: Array) -> Array:
        return np.asarray(embeddings @ self.weight.T + self.bias)


def fit(x: Array, y: Array, held_out: Array) -> Probe:
    """Return the probe of all the samples, with the C that predicts the `held_out` ones best.

    The validation samples play no part, so they can still set a threshold.
    """
    mean, spread = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
    spread = np.maximum(spread, 1e-3 * spread.mean() + 1e-30)  # A unit may be almost constant.
    standardised = ((x - mean) / spread).astype(np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = _best_model(standardised, y, held_out).fit(standardised, y)
    return Probe(*_head_of(model, mean, spread), float(f"{model.C:.3g}"))


def _best_model(x: Array, y: Array, held_out: Array) -> LogisticRegression:
    """Return the model whose C gives the lowest cross-entropy on the `held_out` samples."""
    best = model = LogisticRegression(max_iter=300, warm_start=True)
    if not held_out.any():  # Each class has a single sample, so C keeps its default.
        return best
    kept_x, kept_y, held_x, held_y = x[~held_out], y[~held_out], x[held_out], y[held_out]
    losses: list[float] = []
    for c in STRENGTHS:
        model.set_params(C=c).fit(kept_x, kept_y)
        weight, bias = _head_of(model, np.zeros(x.shape[1]), np.ones(x.shape[1]))
        log_probabilities = log_softmax(held_x @ weight.T + bias, axis=1)
        losses.append(-log_probabilities[np.arange(len(held_y)), held_y].mean())
        steps_since_best = len(losses) - 1 - np.argmin(losses)
        if steps_since_best == 0:
            best = copy.deepcopy(model)
        if steps_since_best >= PATIENCE:
            break
    return best


def _head_of(model: LogisticRegression, mean: Array, spread: Array) -> tuple[Array, Array]:
    """Return the model's weight and bias for embeddings that are not standardised."""
    weight = model.coef_ / spread
    bias = model.intercept_.astype(np.float64)
    if len(weight) == 1:  # For two classes, scikit-learn fits only the difference of the logits.
        weight = np.vstack([-weight, weight]) / 2
        bias = np.hstack([-bias, bias]) / 2
    return weight, bias - weight @ mean
