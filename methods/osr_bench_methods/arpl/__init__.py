"""Train and score by adversarial reciprocal point learning (ARPL)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Prediction
from osr_bench.recipe import Recipe

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer


class Arpl(method.NetworkMethod):
    """ARPL (Chen et al., 2021): each class is learnt as what lies far from its reciprocal point.

    Formula: for the embedding f of width d and the learnt points P_k, e_k = ‖f − P_k‖²/d and
    logit_k = e_k − f·P_k. The loss is cross-entropy + `margin` × max(0, e_y − R + 1), with a learnt
    radius R. The score is −max(logits). The method has no rejection rule of its own.

    Under every preset, R is trained by the authors' SGD with a rate of 0.1. R starts at 0 and has
    to keep up with the embeddings, which Adam's small steps cannot do. A radius that lags behind
    shrinks the embeddings of known samples, until noise has larger logits than known samples have.

    Departures: the preset `fast` uses the backbone's encoder, and the backbone's optimiser for all
    weights but R. The preset `paper` uses the authors' nine convolutions, but with a cosine
    schedule in place of three drops. That preset also uses SGD on Tiny ImageNet, where the authors
    use Adam. The learning rate of R is constant. `arpl-cs` adds the authors' confusing samples.
    """

    version = 2
    compatible_versions = (1,)

    class Params(method.Params):
        margin: float = Field(0.1, ge=0, description="weight of the term that bounds open space")

    def recipe(self) -> Recipe:
        base = self.task.backbone
        if self.task.preset != "paper" or not self.task.kind.is_image:
            return base
        return Recipe(
            network="nine-convolutions",
            epochs=100,
            batch_size=min(base.batch_size, 64),
            optimizer="sgd",
            lr=0.1,
            weight_decay=1e-4,
            shift=base.shift,
            flip=base.flip,
        )

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench_methods.arpl.network import ReciprocalPoints

        return ReciprocalPoints(recipe, self.task.shape, self.task.n_classes)

    def training_optimisers(self, network: Any) -> Mapping[str, Optimizer]:
        from torch.optim import SGD

        return {"radius": SGD([network.radius], lr=0.1, momentum=0.9, weight_decay=1e-4)}

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        loss: Tensor = network.loss(x, y, self.params.margin)
        return loss

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        largest, label = batch.logits.max(1)
        return Prediction(label, -largest)
