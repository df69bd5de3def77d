"""Train and score by conditional Gaussian distribution learning (CGDL)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from osr_bench import method
from osr_bench.method import Batch, Inputs, Prediction
from osr_bench.recipe import Recipe
from osr_bench_methods.cgdl import detector
from osr_bench_methods.correct import correct_rows

if TYPE_CHECKING:
    from torch import Tensor, nn


class Cgdl(method.NetworkMethod):
    """CGDL (Sun et al., 2020): a ladder VAE whose top latent has one Gaussian per class.

    Formula: each level's bottom-up Gaussian is merged with a top-down Gaussian, weighted by their
    precisions. The loss is L1 reconstruction + β × the levels' mean
    KL + `classification` × cross-entropy. β rises from 0 to 1, and the top level's prior is N(e_y,
    I). A sample is unknown if it fails either of two tests. It fails the latent test if its top
    mean lies outside every class's region. It fails the reconstruction test if its error exceeds
    the value that 95% of the training samples stay below. The score is the larger of the two tests'
    statistics, each divided by its threshold.

    Departures: where the paper and the authors' code differ, the loss and the reconstruction
    threshold follow the paper, and the latent region follows the code. Known and unknown samples
    get the same preprocessing, and images are rebuilt in [0, 1]. The last checkpoint is used, and
    the statistics come from evaluation mode, with no sampling. The preset `fast` has three levels
    on the backbone's encoder.
    """

    class Params(method.Params):
        latent: int = Field(32, ge=2, description="dimensions of the top latent")
        classification: float = Field(100.0, gt=0, description="weight of the cross-entropy")
        tests: Literal["both", "latent", "reconstruction"] = Field(
            "both", description="the tests to apply"
        )
        region: Literal["box", "paper", "ellipsoid"] = Field(
            "box", description="the code's latent region, the paper's, or one that holds `accept`"
        )
        box_mass: float = Field(0.5, gt=0, lt=1, description="Gaussian mass inside the box")
        accept: float = Field(0.95, gt=0, le=1, description="share of training samples that pass")
        error: Literal["absolute", "squared"] = Field(
            "absolute", description="the reconstruction's error, in the loss and in the test"
        )
        lowest: int | None = Field(
            None, ge=2, description="dimensions of the latent that is decoded; none: the ladder's"
        )
        kl: float = Field(1.0, gt=0, description="the weight to which β rises")
        encoder: Literal["preset", "vgg"] = Field(
            "preset", description="the preset's encoder, or the VGG-style one that the paper names"
        )

    images_only = True
    detector_params = ("tests", "region", "box_mass", "accept")

    def recipe(self) -> Recipe:
        base = self.task.backbone
        if self.params.encoder == "vgg":
            return base.changed(
                network="plain",
                widths=(64, 128, 256),
                batch_size=min(base.batch_size, 64),
                schedule="cosine",
                warmup=0.1,
                scales=(1.0,),
                optimizer="adamw",
                lr=1e-3,
                momentum=0.9,
                weight_decay=0.01,
            )
        if self.task.preset == "paper":
            return Recipe(
                network="ladder",
                widths=(64, 64, 128, 128, 256, 256, 512, 512, 512, 512),
                epochs=50,
                batch_size=min(base.batch_size, 64),
                optimizer="sgd",
                lr=1e-3,
                momentum=0.01,
                schedule="constant",
            )
        return base

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench_methods.cgdl.network import LadderVAE

        return LadderVAE(
            recipe,
            self.task.shape,
            self.task.n_classes,
            self.params.latent,
            self.params.lowest,
            squared=self.params.error == "squared",
        )

    def loss(self, network: Any, x: Tensor, y: Tensor, progress: Tensor) -> Tensor:
        loss: Tensor = network.loss(x, y, self.params.kl * progress, self.params.classification)
        return loss

    def fit(self, train: Inputs, validation: Inputs) -> None:
        import torch

        random = np.random.default_rng(self.task.seed)
        means, whiteners, limits = [], [], []
        for rows in correct_rows(train, self.task.n_classes, at_least=2):
            z = train.embeddings[rows]
            mean, covariance, whitener = detector.fit_gaussian(z)
            if self.params.region == "box":
                limit = detector.box_limit(covariance, whitener, self.params.box_mass, random)
            elif self.params.region == "paper":
                whitener = detector.axis_whitener(covariance)
                limit = self.params.box_mass
            else:
                distances = detector.distance(*map(torch.from_numpy, (z, mean, whitener)))
                limit = np.quantile(distances.numpy(), self.params.accept)
            means.append(mean)
            whiteners.append(whitener)
            limits.append(max(limit, 1e-12))
        self.means = np.array(means)
        self.whiteners = np.array(whiteners)
        self.limits = np.array(limits)
        error_limit = float(np.quantile(train.outputs["error"], self.params.accept))
        self.error_limit = max(error_limit, 1e-12)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        if self.params.tests == "latent":
            score = self._latent_score(batch)
        else:
            score = batch.outputs["error"].double() / self.error_limit
        if self.params.tests == "both":
            score = score.maximum(self._latent_score(batch))
        return Prediction(batch.logits.argmax(1), score, score > 1)

    def _latent_score(self, batch: Batch) -> Tensor:
        """Return the latent test's statistic over its limit, for the class where that is least."""
        import torch

        statistic = detector.mass_within if self.params.region == "paper" else detector.distance
        by_class = [
            statistic(batch.embeddings, batch.tensor(mean), batch.tensor(whitener))
            for mean, whitener in zip(self.means, self.whiteners, strict=True)
        ]
        return (torch.stack(by_class, 1) / batch.tensor(self.limits)).amin(1)
