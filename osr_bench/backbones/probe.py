"""Fit a linear probe, which is a logistic regression on standardised embeddings."""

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

    The embeddings are taken as the network gives them, without standardisation. `loss` and
    `accuracy` are measured on the validation samples.
    """

    weight: Array
    bias: Array
    c: float
    loss: float
    accuracy: float


def fit(train: tuple[Array, Array], validation: tuple[Array, Array]) -> Probe:
    """Return the probe whose C gives the lowest cross-entropy on the validation samples."""
    x, y = train
    validation_x, validation_y = validation
    mean, spread = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
    spread = np.maximum(spread, 1e-3 * spread.mean() + 1e-30)  # A unit may be almost constant.
    standardised = ((x - mean) / spread).astype(np.float32)
    model = LogisticRegression(max_iter=300, warm_start=True)
    probes = []
    for c in STRENGTHS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=c).fit(standardised, y)
        weight, bias = _head_of(model, mean, spread)
        logits = validation_x @ weight.T + bias
        loss = -log_softmax(logits, axis=1)[np.arange(len(validation_y)), validation_y].mean()
        accuracy = (logits.argmax(axis=1) == validation_y).mean()
        probes.append(Probe(weight, bias, float(f"{c:.3g}"), float(loss), float(accuracy)))
        best = min(probes, key=lambda probe: probe.loss)
        if all(best is not recent for recent in probes[-PATIENCE:]):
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
