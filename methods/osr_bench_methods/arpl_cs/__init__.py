"""Train by adversarial reciprocal point learning with confusing samples (ARPL+CS)."""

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

    Formula: for a generated image, q is the softmax of its distances e_k to the reciprocal points.
    F = exp(mean Σ q log q) measures how certain the classifier is about such images. Each step
    first updates the discriminator. It then updates the generator on the GAN loss + βF, and last
    the classifier on ARPL's loss + βF of newly generated images. Generated images pass BatchNorm
    layers of their own. The score is ARPL's.

    Departures: the departures of `arpl` apply. Every training step uses the GAN, whereas the
    authors' code adds a pass without the GAN in each epoch. The GAN is a small network of ours that
    fits any image size. It has 64 channels under the preset `paper`, and 16 under the other
    presets.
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

        gan_optimisers = {
            name: Adam(getattr(network, name).parameters(), self.params.gan_lr, (0.5, 0.999))
            for name in ("discriminator", "generator")
        }
        return {**super().training_optimisers(network), **gan_optimisers}

    def training_step(self, network: Any, x: Tensor, y: Tensor, step: Step) -> Tensor:
        from torch import no_grad
        from torch.nn.functional import softplus

        discriminator = network.discriminator
        beta = self.params.beta

        fakes = network.generate_like(x)
        loss_on_real = softplus(-discriminator(x)).mean()
        loss_on_fakes = softplus(discriminator(fakes.detach())).mean()
        step.update(loss_on_real + loss_on_fakes, "discriminator")

        gan_loss = softplus(-discriminator(fakes)).mean()
        step.update(gan_loss + beta * network.certainty(fakes), "generator")

        with no_grad():
            fakes = network.generate_like(x)
        loss: Tensor = self.loss(network, x, y, step.progress) + beta * network.certainty(fakes)
        step.update(loss, "recipe", "radius")
        return loss
