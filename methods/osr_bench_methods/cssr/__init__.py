"""Class-specific semantic reconstruction."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Array, Inputs, Prediction
from osr_bench.recipe import Recipe

if TYPE_CHECKING:
    from torch import Tensor, nn

GRAM_SAMPLES = 500  # of each class, for its mean Gram matrix
AUGMENTED, AUGMENTED_VALUES = 4000, 1 << 26  # at most, for the standardising


class Cssr(method.NetworkMethod):
    """CSSR (Huang et al., 2022): each class has an auto-encoder of the last feature map's pixels.

    Formula: at each pixel z, logit_k = −0.1‖z − A_k(z)‖₁, or +0.1 if `reciprocal` (RCSSR). The
    pixels' softmaxes are averaged into p; the loss is −log p_y and the label c = argmax p. Three
    statistics, each high for a known sample, are standardised and added: the pixel mean of
    logit_c / mean(|z|)² (RCSSR: of logit_c), the mean feature's product with class c's share of
    each channel, and the product of the eighth-order Gram matrix with class c's mean one. The score
    is minus that sum.

    All three statistics rise with the size of the features, so the augmentation is part of the
    method. Each training image gets two RandAugment operations and a cutout, and then becomes
    μ + (x − μ)u, with μ the channels' means and u from U(0.1, 2). The statistics are standardised
    on training images that are augmented likewise.

    Departures: the paper reads its threshold from test data, so here it has no rule of its own.
    RandAugment and cutout are torchvision's, which run on the CPU, and μ is that of the batch. Mean
    Gram matrices come from 500 samples of a class, and the standardising from 4,000 images at
    most. The encoder and schedule are the backbone's, so `paper` has a ResNet-18 where the paper
    has a WRN-40-4. On colour images only `paper` has RandAugment and cutout, as the few epochs of
    `fast` lose much validation accuracy to them.
    """

    version = 2
    compatible_versions = (1,)  # it had no augmentation, and standardised on validation samples

    class Params(method.Params):
        latent: int = Field(
            64, ge=1, description="of each auto-encoder; at most a third of its input"
        )
        reciprocal: bool = Field(False, description="RCSSR: a class is what is rebuilt worst")

    images_only = True

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench_methods.cssr.network import ClassAutoEncoders

        return ClassAutoEncoders(
            recipe, self.task.shape, self.task.n_classes, self.params.latent, self.params.reciprocal
        )

    def training_views(self, x: Tensor) -> Tensor:
        from osr_bench_methods.cssr.augmentation import distorted, with_random_contrast

        is_brief_and_in_colour = self.task.preset != "paper" and self.task.shape[2] == 3
        return with_random_contrast(x if is_brief_and_in_colour else distorted(x))

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        loss: Tensor = network.loss(x, y)
        return loss

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench_methods.cssr.network import gram

        predicted, random = train.logits.argmax(axis=1), np.random.default_rng(self.task.seed)
        magnitudes, grams = [], []
        for label in range(self.task.n_classes):
            rows = np.flatnonzero(predicted == label if label in predicted else train.y == label)
            magnitudes.append(train.outputs["magnitudes"][rows].mean(axis=0))
            some = train.rows[random.permutation(rows)[:GRAM_SAMPLES]]
            grams.append(self.layer_statistics(some, lambda layers: gram(layers[-1])).mean(axis=0))
        self.shares = np.stack(magnitudes) / np.maximum(np.sum(magnitudes, axis=0), 1e-12)
        self.grams = np.stack(grams)
        signs = self.signs(self._augmented(train, random))
        self.mean, self.spread = signs.mean(axis=0), np.maximum(signs.std(axis=0), 1e-12)

    def predict(self, inputs: Inputs) -> Prediction:
        score = ((self.mean - self.signs(inputs)) / self.spread).sum(axis=1)
        return Prediction(inputs.logits.argmax(axis=1), score)

    def _augmented(self, train: Inputs, random: np.random.Generator) -> Inputs:
        """Some training images. Their values leave the range 0 to 255."""
        import torch

        count = min(AUGMENTED, max(AUGMENTED_VALUES // math.prod(self.task.shape), 100))
        images = torch.tensor(train.rows[random.permutation(len(train.y))[:count]]) / 255
        x = self.training_views(images.movedim(3, 1)).movedim(1, 3).numpy() * 255
        return Inputs(self.map_batches(x, self.network), lambda: x)

    def signs(self, inputs: Inputs) -> Array:
        import torch

        from osr_bench_methods.cssr.network import gram

        means = torch.tensor(self.grams.T, device=self.task.device)
        by_class = (
            inputs.outputs["fit"],
            inputs.embeddings.astype(np.float64) @ self.shares.T,
            self.layer_statistics(inputs.rows, lambda layers: gram(layers[-1]) @ means),
        )
        chosen = np.arange(len(inputs.logits)), inputs.logits.argmax(axis=1)
        return np.column_stack([values[chosen] for values in by_class])
