"""Tune the backbone with placeholders for open-set recognition (PROSER)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Prediction
from osr_bench.recipe import Recipe

if TYPE_CHECKING:
    from torch import Tensor, nn

EPOCHS = {"smoke": 1, "fast": 2, "strong": 4, "paper": 10}
# The presets `fast` and `strong` tune for at least the backbone's epochs divided by this number,
# which gives small data sets more epochs.
EPOCH_DIVISOR = 6


class Proser(method.NetworkMethod):
    """PROSER (Zhou, Ye and Zhan, 2021): the shared backbone is tuned with a dummy class.

    Formula: the dummy logit is the largest of `dummies` new outputs. Half of a batch is mixed in
    random pairs at an inner layer, with a weight from U(0, 1). That half is trained towards the
    dummy class, with the weight `mixup`. The other half has the usual cross-entropy, plus a
    cross-entropy towards the dummy class in which the true class is masked. With
    p = softmax(logits / T), the score is p_dummy − max p_known. The rejection rule is the
    calibrated threshold, as the paper also accepts 95% of the validation samples.

    Departures: any backbone serves, where the paper has a WRN-28-10. The mixing comes after two
    thirds of the backbone's inner layers. The preset `paper` tunes for 10 epochs, `strong` for 4
    and `fast` for 2. On little data, `strong` and `fast` tune for more epochs.
    """

    class Params(method.Params):
        dummies: int = Field(1, ge=1, description="number of dummy outputs")
        mixup: float = Field(0.01, ge=0, description="weight of the mixed half's loss")
        temperature: float = Field(1024.0, gt=0, description="T: divides the logits")

    starts_from_backbone = True
    detector_params = ("temperature",)
    needs = ("embeddings", "layers")

    def recipe(self) -> Recipe:
        base = self.task.backbone
        epochs = EPOCHS[self.task.preset]
        if self.task.preset in ("fast", "strong"):
            epochs = max(epochs, base.epochs // EPOCH_DIVISOR)
        return base.changed(
            epochs=epochs,
            batch_size=min(base.batch_size, 128),
            optimizer="sgd",
            lr=1e-3,
            momentum=0.9,
            weight_decay=5e-4,
            schedule="constant",
            warmup=0,
            scales=(1,),
        )

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench_methods.proser.network import WithDummies

        input_shape = self.task.kind.network_shape(self.task.shape)
        return WithDummies(self.shared_backbone(), input_shape, self.params.dummies)

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        loss: Tensor = network.loss(x, y, self.params.mixup)
        return loss

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        import torch

        joined = torch.cat([batch.logits, batch.outputs["dummy"]], 1).double()
        p = (joined / self.params.temperature).softmax(1)
        return Prediction(batch.logits.argmax(1), p[:, -1] - p[:, :-1].amax(1))
