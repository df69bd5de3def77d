"""Adversarial reciprocal point learning with confusing samples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from osr_bench.method import Step
from osr_bench.recipe import Recipe
from osr_bench_methods.arpl import Arpl

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer


class ArplCs(Arpl):
    """ARPL+CS (Chen et al., 2021): `arpl`, with a GAN that draws confusing samples.

    Formula: for generated images, q is the softmax of their distances e_k to the reciprocal points,
    and F = exp(mean Σ q log q). Each step updates the discriminator, then the generator on the GAN
    loss + βF, then the classifier on ARPL's loss + βF of new images. Generated images pass
    BatchNorm layers of their own. The score is ARPL's.

    Departures: as `arpl`. Every step is such a step, where the authors' code adds a plain pass in
    each epoch. The GAN is a small one of ours that fits any image size, with 16 channels under
    `fast` and 64 under `paper`.
    """

    class Params(Arpl.Params):
        beta: float = Field(0.1, ge=0, description="β: weight of F")
        gan_lr: float = Field(2e-4, gt=0, description="Adam's rate for both parts of the GAN")

    images_only = True

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench_methods.arpl_cs.network import WithGan

        width = 64 if self.task.preset == "paper" else 16
        return WithGan(recipe, self.task.shape, self.task.n_classes, width)

    def training_optimisers(self, network: Any) -> Mapping[str, Optimizer]:
        from torch.optim import Adam

        of_the_gan = {
            name: Adam(getattr(network, name).parameters(), self.params.gan_lr, (0.5, 0.999))
            for name in ("discriminator", "generator")
        }
        return {**super().training_optimisers(network), **of_the_gan}

    def training_step(self, network: Any, x: Tensor, y: Tensor, step: Step) -> Tensor:
        from torch import no_grad
        from torch.nn.functional import softplus

        judge, beta = network.discriminator, self.params.beta
        fakes = network.drawn_like(x)
        mistakes = softplus(-judge(x)).mean() + softplus(judge(fakes.detach())).mean()
        step.update(mistakes, "discriminator")
        step.update(softplus(-judge(fakes)).mean() + beta * network.certainty(fakes), "generator")
        with no_grad():
            fakes = network.drawn_like(x)
        loss: Tensor = self.loss(network, x, y, step.progress) + beta * network.certainty(fakes)
        step.update(loss, "recipe", "radius")
        return loss
