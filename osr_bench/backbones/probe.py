"""A linear probe: logistic regression on standardised embeddings."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from osr_bench.dataset import Array

STRENGTHS = 10.0 ** np.arange(-4, 3.5, 0.5)  # scikit-learn's C, the inverse of the penalty
PATIENCE = 2  # values of C that bring no gain, after which the search ends


@dataclass(frozen=True)
class Probe:
    """logits = embeddings @ weight.T + bias, for embeddings as the network gives them."""

    weight: Array
    bias: Array
    c: float
    loss: float  # on the validation samples
    accuracy: float  # likewise


def fit(train: tuple[Array, Array], validation: tuple[Array, Array]) -> Probe:
    """C is the one with the lowest cross-entropy on the validation samples."""
    x, y = train
    mean, spread = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
    spread = np.maximum(spread, 1e-3 * spread.mean() + 1e-30)  # a unit may be all but dead
    standard = ((x - mean) / spread).astype(np.float32)
    model, tried = LogisticRegression(max_iter=300, warm_start=True), []
    for c in STRENGTHS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=c).fit(standard, y)
        weight, bias = model.coef_ / spread, model.intercept_.astype(np.float64)
        if len(weight) == 1:  # two classes have one logit, their difference
            weight, bias = np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
        bias = bias - weight @ mean
        logits, truth = validation[0] @ weight.T + bias, validation[1]
        loss = -log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean()
        accuracy = (logits.argmax(axis=1) == truth).mean()
        tried.append(Probe(weight, bias, float(f"{c:.3g}"), float(loss), float(accuracy)))
        if min(tried, key=lambda probe: probe.loss).c < tried[-PATIENCE:][0].c:
            break
    return min(tried, key=lambda probe: probe.loss)
