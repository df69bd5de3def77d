"""Define the base of the methods that train the backbone's architecture with another loss."""

from __future__ import annotations

from typing import TYPE_CHECKING

from osr_bench.method import Batch, NetworkMethod, Prediction
from osr_bench.recipe import Recipe
from osr_bench_methods.softmax import softmax_score

if TYPE_CHECKING:
    from torch import Tensor, nn

PAPER_EPOCHS = 100  # The preset `paper` trains this long on colour images, as OpenOOD does.


class Retrained(NetworkMethod):
    """A method that trains a plain classifier with its own loss, and scores by the softmax."""

    def recipe(self) -> Recipe:
        base = self.task.backbone
        is_colour = self.task.kind.is_image and self.task.shape[2] == 3
        if self.task.preset == "paper" and is_colour:
            return base.changed(epochs=PAPER_EPOCHS)
        return base

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench.networks import Classifier

        return Classifier(recipe, self.task.shape, self.task.n_classes)

    def predict_batch(self, batch: Batch) -> Prediction[Tensor]:
        return Prediction(batch.logits.argmax(1), softmax_score(batch.logits))
