"""`--backbone torchvision:NAME` takes a model of torchvision."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.errors import Unavailable, choose
from osr_bench.method import Task

if TYPE_CHECKING:
    from torch import Tensor, nn

_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")
_FIXED_SIZE = ("vit_", "maxvit_")


class Torchvision(Backbone):
    """This backbone is a model of torchvision. NAME.WEIGHTS replaces the default weights."""

    channels_last: ClassVar[bool] = True

    def preprocessing(self) -> Preprocessing:
        model, weights = self._model_and_weights()
        transform = weights.transforms()
        return Preprocessing(
            size=transform.crop_size[0],
            fixed=model.startswith(_FIXED_SIZE),
            crop=min(transform.crop_size[0] / transform.resize_size[0], 1.0),
            interpolation=transform.interpolation.value,
            mean=tuple(transform.mean),
            std=tuple(transform.std),
        )

    def published(self) -> Published:
        """Return the published weights, and download them to torch's cache if they are missing."""
        from torch import hub

        _, weights = self._model_and_weights()
        path = Path(hub.get_dir(), "checkpoints", weights.url.rpartition("/")[2])
        if not path.is_file():
            remedy = f"Fetch {weights.url} where there is a network, and put it in {path.parent}."
            if self.offline:
                raise Unavailable(f"{path.name} is not cached, and downloads are off. {remedy}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                # The file's name ends in the start of its SHA-256.
                hash_prefix = path.stem.rpartition("-")[2]
                hub.download_url_to_file(weights.url, str(path), hash_prefix)
            except (OSError, RuntimeError) as error:
                raise Unavailable(f"Could not download {path.name}: {error}. {remedy}") from error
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
            checkpoints.load(module, weights, self.translate, spare=checkpoints.last_part(module))
        return module

    def translate(self, state: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
        """Drop the auxiliary heads, which only training uses, and update DenseNet's older names."""
        return {
            re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", name): tensor
            for name, tensor in state.items()
            if not name.startswith(("aux1.", "aux2.", "AuxLogits."))
        }

    def _model_and_weights(self) -> tuple[str, Any]:
        """Return the model's name, and torchvision's description of the chosen weights."""
        from torchvision import models

        model, _, tag = self.name.partition(".")
        model = choose("torchvision model", model, models.list_models(models))
        offered = models.get_model_weights(model).__members__
        return model, offered[choose(f"weights of {model}", tag or "DEFAULT", offered)]
