"""The backbone's architecture under another loss, scored by its softmax."""

from __future__ import annotations

from typing import TYPE_CHECKING

from osr_bench.method import Inputs, NetworkMethod, Prediction
from osr_bench.recipe import Recipe
from osr_bench_methods.softmax import doubt

if TYPE_CHECKING:
    from torch import nn

PAPER_EPOCHS = 100  # on colour images, as in OpenOOD


class Retrained(NetworkMethod):
    def recipe(self) -> Recipe:
        base = self.task.backbone
        in_colour = self.task.kind.is_image and self.task.shape[2] == 3
        return (
            base.changed(epochs=PAPER_EPOCHS) if self.task.preset == "paper" and in_colour else base
        )

    def build(self, recipe: Recipe) -> nn.Module:
        from osr_bench.networks import Classifier

        return Classifier(recipe, self.task.shape, self.task.n_classes)

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(inputs.logits.argmax(axis=1), doubt(inputs.logits))
