"""Train and score by classification-reconstruction learning for open-set recognition (CROSR)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from osr_bench.method import Batch, NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench_methods.openmax import DetectorParams, OpenMax

if TYPE_CHECKING:
    from torch import Tensor, nn


class Crosr(OpenMax, NetworkMethod):
    """CROSR (Yoshihashi et al., 2019): OpenMax on logits joined to reconstruction latents.

    Formula: each pooled stage x_l of the classifier feeds a bottleneck z_l = ReLU(conv(x_l)). A
    decoder rebuilds the image from the top down, as u_l = T_l(conv(z_l) + u_{l+1}), where T_l is a
    transposed convolution. The loss is cross-entropy + `reconstruction` × mean squared error.
    OpenMax then revises the logits. It measures its distances on the logits joined to each z_l's
    global maximum.

    Departures: the authors' code was not available, so the preset `paper` follows the network and
    the CIFAR schedule of a public port. That preset has shifts in place of the port's affine and
    colour jitter, and has no dropout. The MNIST schedule is ours. The image is rebuilt in [0, 1]
    through a sigmoid. The preset `fast` has the backbone's encoder and 1×1 bottlenecks. Many
    classes, small classes and shifted logits are treated as in `openmax`.
    """

    class Params(DetectorParams):
        latent: int = Field(32, ge=1, description="channels of each bottleneck")
        reconstruction: float = Field(1.0, ge=0, description="weight of the squared error")
        use_latents: bool = Field(True, description="false measures distances on the logits alone")

    images_only = True
    detector_params = (*DetectorParams.model_fields, "use_latents")

    def recipe(self) -> Recipe:
        base = self.task.backbone
        if self.task.preset != "paper":
            return base
        is_grey = self.task.shape[2] == 1
        if is_grey:
            return base.changed(epochs=max(base.epochs, 20))
        return base.changed(
            network="plain", widths=(64, 128, 256), epochs=500, lr=0.05, schedule="halving"
        )

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench_methods.crosr.network import DHRNet

        kernel = 3 if self.task.preset == "paper" else 1
        return DHRNet(recipe, self.task.shape, self.task.n_classes, self.params.latent, kernel)

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        loss: Tensor = network.loss(x, y, self.params.reconstruction)
        return loss

    def features(self, batch: Batch) -> Tensor:
        import torch

        if not self.params.use_latents:
            return self.logits(batch)
        return torch.cat([self.logits(batch), batch.outputs["latents"].double()], 1)
