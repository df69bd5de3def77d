"""AOSR on feature vectors, as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from osr_bench.method import Array
from osr_bench_methods.aosr.fitting import fit_head
from osr_bench_methods.aosr.head import decide, head_logits
from osr_bench_methods.aosr.params import RiskParams

_DEFAULT = RiskParams()


class AOSRClassifier(ClassifierMixin, BaseEstimator):
    """Predicts one of the classes seen in `fit`, or `unknown_label`.

    `osr-bench methods show aosr` describes most parameters. The others:

    centre: subtract each vector's mean from it, which is right for logits.
    unknown_label: by default −1 for numeric classes and "unknown" for others.

    After `fit`, `tau_` and `mu_` hold τ and μ, and `rejected_` the share of training samples that
    the head rejects.
    """

    def __init__(
        self,
        *,
        beta: float = _DEFAULT.beta,
        alpha: float | None = _DEFAULT.alpha,
        quantile: float = _DEFAULT.quantile,
        ratio: float = _DEFAULT.ratio,
        widen: float = _DEFAULT.widen,
        estimator: str = _DEFAULT.estimator,
        trees: int = _DEFAULT.trees,
        rank: int = _DEFAULT.rank,
        weighting: str = _DEFAULT.weighting,
        head: str = _DEFAULT.head,
        hidden: int = _DEFAULT.hidden,
        solver: str = _DEFAULT.solver,
        steps: int = _DEFAULT.steps,
        centre: bool = False,
        unknown_label: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.beta, self.alpha, self.quantile, self.weighting = beta, alpha, quantile, weighting
        self.ratio, self.widen, self.centre = ratio, widen, centre
        self.estimator, self.trees, self.rank = estimator, trees, rank
        self.head, self.hidden, self.solver, self.steps = head, hidden, solver, steps
        self.unknown_label, self.device, self.random_state = unknown_label, device, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        params = RiskParams(**{name: getattr(self, name) for name in RiskParams.model_fields})
        self.classes_, labels = np.unique(y, return_inverse=True)
        usual = -1 if self.classes_.dtype.kind in "biuf" else "unknown"
        self.unknown_label_ = usual if self.unknown_label is None else self.unknown_label
        if self.unknown_label_ in self.classes_.tolist():
            raise ValueError(f"{self.unknown_label_!r} is a known class: set unknown_label.")
        seed = check_random_state(self.random_state).randint(2**31)
        fitted = fit_head(
            X, labels, len(self.classes_), params, centre=self.centre, seed=seed, device=self.device
        )
        self.layers_, self.tau_, self.mu_ = fitted.layers, fitted.tau, fitted.mu
        self.rejected_ = fitted.rejected
        return self

    def predict(self, X: Any) -> Array:
        winners = self._logits(X).argmax(axis=1)
        labels = [*self.classes_.tolist(), self.unknown_label_]
        mixed = isinstance(labels[0], str) != isinstance(labels[-1], str)
        predicted: Array = np.array(labels, object if mixed else None).take(winners)
        return predicted

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`, then one for the unknown class."""
        return np.asarray(softmax(self._logits(X), axis=1))

    def unknown_score(self, X: Any) -> Array:
        """Higher is more unknown."""
        return decide(self._logits(X)).score

    def _logits(self, X: Any) -> Array:
        check_is_fitted(self)
        return head_logits(self.layers_, validate_data(self, X, reset=False))
