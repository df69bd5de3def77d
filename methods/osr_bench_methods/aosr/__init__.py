"""Auxiliary Open-Set Risk. `AOSRClassifier` is the same method as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from osr_bench.method import Array, Inputs, Method, Prediction
from osr_bench_methods.aosr.head import head_logits, predict_beside_backbone
from osr_bench_methods.aosr.params import PenalisedParams


class Aosr(Method):
    """Auxiliary Open-Set Risk (Fang et al., 2021): invent the unknown class, then learn it.

    Formula: draw points T uniformly from a box around the training features S, estimate the
    weight ŵ with which they resemble S, and train a (C + 1)-way head h to minimise
    mean_S ℓ(h(x), y) + μ · mean_T L⁻(ŵ(x)) ℓ(h(x), C + 1), with μ = βn/n′ and n′ the training
    samples that h rejects. The score is the logit of class C + 1 minus the largest known
    logit of h, and a sample is unknown if its score is above 0.

    Departures: logits are centred, and T lies in the subspace that S spans; otherwise the head
    tells T from S by a direction in which no real sample varies. L⁻ is the paper's, not the
    notebooks'. Minibatches replace full passes. An accepted sample gets the backbone's label, so
    the closed-set accuracy is the backbone's. A linear head on logits pays λ/2n times its squared
    distance from the nearest multiple of those logits; otherwise it overfits when classes are
    many, small or unequal.

    `head=mlp` is of use on a few features whose classes no hyperplanes enclose, as in `moons`. On
    ten logits the data fills almost none of the box, so an MLP parts T from S without touching S,
    whatever μ is, and accepts the unknowns that lie between the classes. A run warns of that. The
    linear head cannot part them, and so gives up the region of low confidence.

    β and λ were chosen on held-out known classes of MNIST, CIFAR-10 and bird photographs, with no
    test data. The centring and t were first set with the paper's test columns in view.
    """

    version = 4
    compatible_versions = (1, 2, 3)

    class Params(PenalisedParams):
        beta: float = Field(0.01, gt=0, description="β: mass where the known density vanishes")
        features: Literal["logits", "embeddings"] = Field("logits", description="of the backbone")
        centre: bool = Field(True, description="subtract from the logits their mean")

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

    def predict(self, inputs: Inputs) -> Prediction:
        layers = [self.state[name] for name in sorted(self.state) if name.isdigit()]
        logits = head_logits(layers, inputs.outputs[self.params.features])
        return self._decide(logits, inputs.logits)

    def save(self) -> dict[str, Array]:
        return self.state

    def load(self, state: Mapping[str, Array]) -> None:
        self.state = dict(state)


def __getattr__(name: str) -> Any:
    if name != "AOSRClassifier":
        raise AttributeError(name)
    from osr_bench_methods.aosr.estimator import AOSRClassifier

    return AOSRClassifier
