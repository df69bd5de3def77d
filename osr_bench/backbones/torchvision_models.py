"""`torchvision:NAME`, or `torchvision:NAME.WEIGHTS` for other than its default weights."""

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
    channels_last: ClassVar[bool] = True

    def preprocessing(self) -> Preprocessing:
        model, weights = self._chosen()
        own = weights.transforms()
        return Preprocessing(
            size=own.crop_size[0],
            fixed=model.startswith(_FIXED_SIZE),
            crop=min(own.crop_size[0] / own.resize_size[0], 1.0),
            interpolation=own.interpolation.value,
            mean=tuple(own.mean),
            std=tuple(own.std),
        )

    def published(self) -> Published:
        """In torch's own cache. The file's name ends in the start of its SHA-256."""
        from torch import hub

        weights = self._chosen()[1]
        path = Path(hub.get_dir(), "checkpoints", weights.url.rpartition("/")[2])
        if not path.is_file():
            remedy = f"Fetch {weights.url} where there is a network, and put it in {path.parent}."
            if self.offline:
                raise Unavailable(f"{path.name} is not cached, and downloads are off. {remedy}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                hub.download_url_to_file(weights.url, str(path), path.stem.rpartition("-")[2])
            except (OSError, RuntimeError) as error:
                raise Unavailable(f"Could not download {path.name}: {error}. {remedy}") from error
        classes = tuple(weights.meta["categories"])
        return Published(path, len(classes), classes)

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from torchvision.models import get_model

        from osr_bench.backbones import checkpoints

        model, side = self._chosen()[0], task.backbone.input_size
        options: dict[str, Any] = {"num_classes": task.n_classes}
        if model in _WITH_AUXILIARY_HEADS:
            options |= {"aux_logits": False, "init_weights": True}
            options["transform_input"] = task.backbone.pretrained
        elif model.startswith(_FIXED_SIZE) and side:
            options |= {"image_size": side} if "max" not in model else {"input_size": (side, side)}
        module: nn.Module = get_model(model, **options)
        if weights:
            checkpoints.load(module, weights, self.translate, spare=checkpoints.last_part(module))
        return module

    def translate(self, state: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
        """The auxiliary heads serve training alone, and DenseNet's files have older names."""
        return {
            re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", name): tensor
            for name, tensor in state.items()
            if not name.startswith(("aux1.", "aux2.", "AuxLogits."))
        }

    def _chosen(self) -> tuple[str, Any]:
        from torchvision import models

        model, _, tag = self.name.partition(".")
        model = choose("torchvision model", model, models.list_models(models))
        offered = models.get_model_weights(model).__members__
        return model, offered[choose(f"weights of {model}", tag or "DEFAULT", offered)]
