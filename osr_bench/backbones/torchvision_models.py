"""`--backbone torchvision:NAME` takes a model of torchvision."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.backbones import hub
from osr_bench.errors import UsageError, choose
from osr_bench.method import Task

if TYPE_CHECKING:
    from torch import Tensor, nn

_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")
_FIXED_SIZE = ("vit_", "maxvit_")


class Torchvision(Backbone):
    """This backbone is a model of torchvision. NAME.WEIGHTS replaces the default weights."""

    channels_last: ClassVar[bool] = True

    def preprocessing(self) -> Preprocessing:
        from osr_bench.backbones.library_transforms import LibraryTransform

        model, weights = self._model_and_weights()
        transform = weights.transforms()
        steps = Preprocessing(
            size=transform.crop_size[0],
            fixed=model.startswith(_FIXED_SIZE),
            crop=min(transform.crop_size[0] / transform.resize_size[0], 1.0),
            interpolation=transform.interpolation.value,
            mean=tuple(transform.mean),
            std=tuple(transform.std),
        )
        return LibraryTransform(self.name, transform).compared(steps)

    def published(self) -> Published:
        """Return the published weights, and download them to torch's cache if they are missing."""
        model, weights = self._model_and_weights()
        if not weights.meta["categories"]:
            raise UsageError(
                f"{self.name} has no weights for the layers that make its embeddings. Choose "
                f"`--backbone torchvision:{model}`."
            )
        path = hub.file_at(weights.url, offline=self.offline, name_has_hash=True)
        classes = tuple(weights.meta["categories"])
        return Published(path, len(classes), classes)

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from torchvision.models import get_model

        from osr_bench.backbones import checkpoints

        model, _ = self._model_and_weights()
        side = task.backbone.input_size
        options: dict[str, Any] = {"num_classes": task.n_classes}
        if model in _WITH_AUXILIARY_HEADS:
            options |= {"aux_logits": False, "init_weights": True}
            options["transform_input"] = task.backbone.pretrained
        elif side and model.startswith("vit_"):
            options["image_size"] = side
        elif side and model.startswith("maxvit_"):
            options["input_size"] = (side, side)
        module: nn.Module = get_model(model, **options)
        if weights:
            spare = checkpoints.last_part(module)
            checkpoints.load(module, weights, self._translate_published, spare=spare)
        return module

    def translate(self, state: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
        """Drop the auxiliary heads, which only training uses, and update older names."""
        return {
            _present_name(name): tensor
            for name, tensor in state.items()
            if not name.startswith(("aux1.", "aux2.", "AuxLogits."))
        }

    def _translate_published(self, state: dict[str, Tensor], module: Any) -> dict[str, Tensor]:
        """Translate published weights, and scale a ViT's positions to the size that it takes."""
        from torchvision.models.vision_transformer import interpolate_embeddings

        state = self.translate(state, module)
        if "encoder.pos_embedding" in state:
            return dict(interpolate_embeddings(module.image_size, module.patch_size, state))
        return state

    def _model_and_weights(self) -> tuple[str, Any]:
        """Return the model's name, and torchvision's description of the chosen weights."""
        from torchvision import models

        model, _, tag = self.name.partition(".")
        model = choose("torchvision model", model, models.list_models(models))
        offered = models.get_model_weights(model).__members__
        return model, offered[choose(f"weights of {model}", tag or "DEFAULT", offered)]


def _present_name(name: str) -> str:
    """Rename a tensor of a DenseNet or a ViT, as torchvision does while it loads older weights."""
    name = re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", name)
    return name.replace(".mlp.linear_1.", ".mlp.0.").replace(".mlp.linear_2.", ".mlp.3.")
