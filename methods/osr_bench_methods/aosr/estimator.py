"""Offer AOSR on feature vectors as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import torch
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
    """A classifier that predicts one of the classes seen in `fit`, or `unknown_label`.

    `osr-bench methods show aosr` describes the parameters that are not listed here.

    Args:
        centre: Whether to subtract from each vector its own mean, which is right for logits.
        unknown_label: The label of a rejected sample. By default it is −1 for numeric classes,
            and "unknown" for other classes.

    Attributes:
        tau_: The fitted τ.
        mu_: The fitted μ.
        rejected_: The share of the training samples that the head rejects.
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
        self.beta = beta
        self.alpha = alpha
        self.quantile = quantile
        self.ratio = ratio
        self.widen = widen
        self.estimator = estimator
        self.trees = trees
        self.rank = rank
        self.weighting = weighting
        self.head = head
        self.hidden = hidden
        self.solver = solver
        self.steps = steps
        self.centre = centre
        self.unknown_label = unknown_label
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        params = RiskParams(**{name: getattr(self, name) for name in RiskParams.model_fields})
        self.classes_, labels = np.unique(y, return_inverse=True)
        default_label = -1 if self.classes_.dtype.kind in "biuf" else "unknown"
        self.unknown_label_ = default_label if self.unknown_label is None else self.unknown_label
        if self.unknown_label_ in self.classes_.tolist():
            raise ValueError(f"{self.unknown_label_!r} is a known class: set unknown_label.")
        seed = check_random_state(self.random_state).randint(2**31)
        fitted = fit_head(
            X, labels, len(self.classes_), params, centre=self.centre, seed=seed, device=self.device
        )
        self.layers_ = fitted.layers
        self.tau_ = fitted.tau
        self.mu_ = fitted.mu
        self.rejected_ = fitted.rejected
        return self

    def predict(self, X: Any) -> Array:
        winners = self._logits(X).argmax(1).numpy()
        labels = [*self.classes_.tolist(), self.unknown_label_]
        mixes_text_and_numbers = isinstance(labels[0], str) != isinstance(labels[-1], str)
        dtype = object if mixes_text_and_numbers else None
        predicted: Array = np.array(labels, dtype).take(winners)
        return predicted

    def predict_proba(self, X: Any) -> Array:
        """Return a column of probabilities for each of `classes_`, and a last one for unknown."""
        return self._logits(X).softmax(1).numpy()

    def unknown_score(self, X: Any) -> Array:
        """Return each sample's score. A higher score means that the sample is more unknown."""
        return decide(self._logits(X)).score.numpy()

    def _logits(self, X: Any) -> torch.Tensor:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, dtype=np.float64, order="C")
        return head_logits([torch.tensor(layer) for layer in self.layers_], torch.tensor(features))
