"""Offer Auxiliary Open-Set Risk as a method, and as the estimator `AOSRClassifier`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from osr_bench.method import Array, Batch, Inputs, Method, Prediction
from osr_bench_methods.aosr.head import head_logits, predict_beside_backbone, stored_layers
from osr_bench_methods.aosr.params import PenalisedParams

if TYPE_CHECKING:
    from torch import Tensor


class Aosr(Method):
    """Auxiliary Open-Set Risk (Fang et al., 2021): invent the unknown class, then learn it.

    Formula: draw points T uniformly from a box around the training features S, and estimate the
    weight ŵ with which each point resembles S. Then train a (C + 1)-way head h to minimise mean_S
    ℓ(h(x), y) + μ · mean_T L⁻(ŵ(x)) ℓ(h(x), C + 1). Here ℓ is the cross-entropy, and μ = βn/n′,
    where h rejects n′ of the n training samples. L⁻(ŵ) is ŵ + β up to τ, the t-quantile of ŵ, and
    then falls to 0 at 2τ. The score is the logit of class C + 1 minus the largest known logit of h.
    A sample is unknown if its score is above 0.

    Departures: the logits are centred, and T lies in the subspace that S spans. Otherwise the head
    tells T from S by a direction in which no real sample varies. L⁻ follows the paper, not the
    authors' notebooks. Minibatches replace full passes. An accepted sample gets the backbone's
    label, so the closed-set accuracy is the backbone's. A linear head on logits pays λ/2n times its
    squared distance from the nearest multiple of those logits. Without that penalty, the head
    overfits when classes are many, small or unequal.

    `head=mlp` helps when there are few features and no hyperplanes enclose the classes, as in
    `moons`. On ten logits, the data fills almost none of the box. An MLP then separates T from S
    without coming near S, whatever μ is, and accepts the unknowns that lie between the classes. A
    run warns when this happens. A linear head cannot separate T from S, and so it rejects the
    region of low confidence.

    β and λ were chosen on held-out known classes of MNIST, CIFAR-10 and bird photographs, with no
    test data. The centring and t were chosen with the paper's test columns in view.
    """

    version = 4
    compatible_versions = (1, 2, 3)

    class Params(PenalisedParams):
        beta: float = Field(0.01, gt=0, description="β: mass where the known density vanishes")
        features: Literal["logits", "embeddings"] = Field(
            "logits", description="the backbone's output that the head reads"
        )
        centre: bool = Field(True, description="subtract from each sample's logits their mean")

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("embeddings",) if self.params.features == "embeddings" else ()

    _decide = staticmethod(predict_beside_backbone)

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench_methods.aosr.fitting import fit_head

        on_logits = self.params.features == "logits"
        fitted = fit_head(
            train.outputs[self.params.features],
            train.y,
            self.task.n_classes,
            self.params,
            centre=self.params.centre and on_logits,
            seed=self.task.seed,
            device=self.task.device,
            penalty=self.params.penalty if on_logits else 0.0,
        )
        self.state = {str(index): layer for index, layer in enumerate(fitted.layers)}

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        logits = head_logits(stored_layers(batch, self.state), batch.outputs[self.params.features])
        return self._decide(logits, batch.logits)

    def save(self) -> dict[str, Array]:
        return self.state

    def load(self, state: Mapping[str, Array]) -> None:
        self.state = dict(state)


def __getattr__(name: str) -> Any:
    """Import `AOSRClassifier` on first use, because importing it loads torch and scikit-learn."""
    if name != "AOSRClassifier":
        raise AttributeError(name)
    from osr_bench_methods.aosr.estimator import AOSRClassifier

    return AOSRClassifier
