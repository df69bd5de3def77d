"""`--backbone timm:NAME` takes a model of timm."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.backbones import hub
from osr_bench.errors import UsageError, unknown_name
from osr_bench.method import Task

if TYPE_CHECKING:
    from torch import nn


class Timm(Backbone):
    channels_last: ClassVar[bool] = True

    def preprocessing(self) -> Preprocessing:
        return preprocessing_of(self._published_config())

    def published(self) -> Published:
        config = self._published_config()
        if repository := config.get("hf_hub_id"):
            names = _weight_names(config.get("hf_hub_filename") or "pytorch_model.bin")
            path = hub.first_file(repository, names, offline=self.offline)
        elif url := config.get("url"):
            # timm checks no hash either, as some names only seem to end in one.
            path = hub.file_at(url, offline=self.offline, name_has_hash=False)
        else:
            path = None
        if path is None:
            raise UsageError(
                f"timm has no pretrained weights for {self.name}. Leave out --pretrained, or "
                "choose one of the models that `timm.list_pretrained()` names."
            )
        return Published(path, config.get("num_classes", 0))

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        import timm

        recipe = task.backbone
        published = self._published_config()
        options: dict[str, Any] = {}
        if not recipe.pretrained:
            options["in_chans"] = task.shape[2]
        side = recipe.input_size
        if side and published.get("fixed_input_size") and side != published["input_size"][1]:
            options["img_size"] = side
        # Up to timm 1.0.22, `custom_load` would send a ViT's file to the reader of JAX's arrays.
        overlay = {"file": str(weights), "custom_load": False} if weights else None
        module: nn.Module = timm.create_model(
            self.name,
            pretrained=weights is not None,
            pretrained_cfg_overlay=overlay,
            num_classes=task.n_classes,
            **options,
        )
        return module

    def layers(self, module: nn.Module) -> Mapping[str, int | None]:
        return listed_layers(module)

    def _published_config(self) -> dict[str, Any]:
        import timm

        if self.name not in (names := {*timm.list_models(), *timm.list_pretrained()}):
            raise unknown_name("timm model", self.name, names)
        config = timm.get_pretrained_cfg(self.name)
        return config.to_dict() if config else {}


def _weight_names(torch_file: str) -> list[str]:
    """Return the files in which a repository may hold its weights, with safetensors first."""
    stem = Path(torch_file).stem
    return [f"{stem.replace('pytorch_', '')}.safetensors", f"{stem}.safetensors", torch_file]


def preprocessing_of(config: Mapping[str, Any]) -> Preprocessing:
    """Return the preprocessing that a `pretrained_cfg` describes, compared with timm's own."""
    from timm.data import create_transform, resolve_data_config

    from osr_bench.backbones.library_transforms import LibraryTransform

    steps = Preprocessing(
        size=config["input_size"][1] if "input_size" in config else None,
        fixed=bool(config.get("fixed_input_size")),
        crop=min(config.get("crop_pct") or 1.0, 1.0),
        stretch=config.get("crop_mode") == "squash",
        interpolation=config.get("interpolation", "bicubic"),
        mean=tuple(config.get("mean", ())),
        std=tuple(config.get("std", ())),
    )
    if not (steps.size and len(steps.mean) == 3):  # timm describes no steps for colour images.
        return steps
    transform = create_transform(**resolve_data_config(pretrained_cfg=dict(config)))
    return LibraryTransform(config.get("architecture", "the model"), transform).compared(steps)


def listed_layers(module: nn.Module) -> dict[str, int | None]:
    """Return the layers that timm's `feature_info` lists, each with its channel axis.

    Names that are not submodules, such as the stem that HRNet lists, are left out.
    """
    submodules = dict(module.named_modules())
    feature_info = getattr(module, "feature_info", None) or ()
    stages = getattr(feature_info, "info", feature_info)  # timm may wrap the list in an object.
    names = [stage["module"] for stage in stages]
    axis = -1 if getattr(module, "output_fmt", None) == "NHWC" else None
    return {name: axis for name in names if name and name in submodules}
