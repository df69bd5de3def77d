"""Train and score by class-specific semantic reconstruction (CSSR)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench.recipe import Recipe
from osr_bench_methods.tensors import at_label

if TYPE_CHECKING:
    from torch import Tensor, nn

GRAM_SAMPLES = 500  # A class's mean Gram matrix comes from at most this many samples.
# The statistics are standardised on augmented images, whose number and total size are limited.
MAX_AUGMENTED_IMAGES = 4000
MAX_AUGMENTED_VALUES = 1 << 26


class Cssr(method.NetworkMethod):
    """CSSR (Huang et al., 2022): each class has an auto-encoder of the last feature map's pixels.

    Formula: A_k is the auto-encoder of class k. At each pixel z, logit_k = −0.1‖z − A_k(z)‖₁. With
    `reciprocal` (RCSSR), the factor is +0.1. The pixels' softmaxes are averaged into p. The loss is
    −log p_y, and the label is c = argmax p.

    The score is minus the sum of three standardised statistics, each of which is high for a known
    sample. The first is the pixel mean of logit_c / mean(|z|)², or of logit_c alone in RCSSR. The
    second is the product of the mean feature with class c's share of each channel. The third is the
    product of the eighth-order Gram matrix with class c's mean Gram matrix.

    All three statistics rise with the size of the features, so the augmentation is part of the
    method. Each training image gets two RandAugment operations and a cutout. The image x then
    becomes μ + (x − μ)u, where μ holds the channels' means and u is drawn from U(0.1, 2). The
    statistics are standardised on training images that are augmented in the same way.

    Departures: the paper reads its threshold from test data, so here the method has no rejection
    rule of its own. RandAugment and cutout are torchvision's, which run on the CPU, and μ is
    measured on the batch. A mean Gram matrix comes from at most 500 samples of its class, and the
    standardisation from at most 4,000 images. The encoder and the schedule are the backbone's, so
    the preset `paper` has a ResNet-18 where the paper has a WRN-40-4. On colour images, only the
    preset `paper` has RandAugment and cutout, because they cost much validation accuracy in the few
    epochs of `fast`.
    """

    version = 2
    compatible_versions = (1,)

    class Params(method.Params):
        latent: int = Field(
            64, ge=1, description="width of each auto-encoder; at most a third of its input"
        )
        reciprocal: bool = Field(False, description="RCSSR: a class is what is rebuilt worst")

    images_only = True
    needs = ("layers",)

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench_methods.cssr.network import ClassAutoEncoders

        return ClassAutoEncoders(
            recipe, self.task.shape, self.task.n_classes, self.params.latent, self.params.reciprocal
        )

    def training_views(self, x: Tensor) -> Tensor:
        from osr_bench_methods.cssr.augmentation import distorted, with_random_contrast

        is_colour = self.task.shape[2] == 3
        if self.task.preset == "paper" or not is_colour:
            x = distorted(x)
        return with_random_contrast(x)

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        loss: Tensor = network.loss(x, y)
        return loss

    def fit(self, train: Inputs, validation: Inputs) -> None:
        from osr_bench_methods.cssr.network import gram

        predicted = train.logits.argmax(axis=1)
        random = np.random.default_rng(self.task.seed)
        magnitudes, grams = [], []
        for label in range(self.task.n_classes):
            rows = np.flatnonzero(predicted == label)
            if len(rows) == 0:  # A class that is never predicted uses its labelled samples.
                rows = np.flatnonzero(train.y == label)
            magnitudes.append(train.outputs["magnitudes"][rows].mean(axis=0))
            images = train.rows[random.permutation(rows)[:GRAM_SAMPLES]]
            image_grams = self.layer_statistics(images, lambda layers: gram(layers[-1]))
            grams.append(image_grams.mean(axis=0))
        self.shares = np.stack(magnitudes) / np.maximum(np.sum(magnitudes, axis=0), 1e-12)
        self.grams = np.stack(grams)
        statistics = self.map_outputs(self._augmented(train, random), self._statistics)
        self.mean = statistics.mean(axis=0)
        self.spread = np.maximum(statistics.std(axis=0), 1e-12)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        shortfalls = batch.tensor(self.mean) - self._statistics(batch)
        return Prediction(batch.logits.argmax(1), (shortfalls / batch.tensor(self.spread)).sum(1))

    def _augmented(self, train: Inputs, random: np.random.Generator) -> Inputs:
        """Return a random subset of the training images, augmented as in training.

        The augmented values may lie outside the range from 0 to 255.
        """
        import torch

        n_that_fit = MAX_AUGMENTED_VALUES // math.prod(self.task.shape)
        count = min(MAX_AUGMENTED_IMAGES, max(n_that_fit, 100))
        rows = random.permutation(len(train.y))[:count]
        images = torch.tensor(train.rows[rows]) / 255
        x = self.training_views(images.movedim(3, 1)).movedim(1, 3).numpy() * 255
        return Inputs(self.map_batches(x, self.network), lambda: x)

    def _statistics(self, batch: Batch) -> Tensor:
        """Return the formula's three statistics for each sample's predicted class, as columns."""
        import torch

        from osr_bench_methods.cssr.network import gram

        def gram_products(layers: list[Tensor]) -> Tensor:
            return gram(layers[-1]) @ batch.tensor(self.grams).to(layers[-1].device).T

        by_class = (
            batch.outputs["fit"],
            batch.embeddings.double() @ batch.tensor(self.shares).double().T,
            batch.layer_statistics(gram_products),
        )
        label = batch.logits.argmax(1)
        return torch.stack([at_label(statistic, label).double() for statistic in by_class], 1)
