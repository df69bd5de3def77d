"""`hf:REPOSITORY` or `hf:./FOLDER`: an image classifier or encoder of transformers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.backbones import hub
from osr_bench.errors import Unavailable, UsageError
from osr_bench.method import Task
from osr_bench.recipe import Interpolation

if TYPE_CHECKING:
    from torch import nn

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
PROCESSOR = "preprocessor_config.json"
_RESAMPLING: dict[int, Interpolation] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


class HuggingFace(Backbone):
    def __init__(self, name: str = "", *, offline: bool = False) -> None:
        if find_spec("transformers") is None:
            raise UsageError("`--backbone hf:` needs the `hf` extra: pip install transformers")
        super().__init__(name, offline=offline)

    def preprocessing(self) -> Preprocessing:
        """By transformers' own processor, since a repository's file leaves its defaults out."""
        if Path(self.name).is_absolute() and not Path(self.name, PROCESSOR).exists():
            return Preprocessing()
        from transformers import AutoImageProcessor

        self.config()  # an older processor's file leaves its type to the model's
        folder = self._file(PROCESSOR).parent
        own = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False).to_dict()
        size, cut = own.get("size") or {}, own.get("do_center_crop") and own.get("crop_size")
        scaled = size.get("shortest_edge") or size.get("height")
        squares = (s.get("height") == s.get("width") for s in (size, cut or {}))
        if not scaled or not all(squares) or own.get("do_flip_channel_order"):
            raise UsageError(f"{self.name} prepares images in a way that osr-bench cannot repeat.")
        side, stretch = cut["height"] if cut else scaled, "height" in size
        crop = side / scaled
        if own.get("crop_pct") and not cut:  # ConvNeXt's rule, which ResNets share
            crop, stretch = (own["crop_pct"], False) if side < 384 else (1.0, True)
        unit = 255 * (own["rescale_factor"] if own.get("do_rescale") else 1)
        mean, std = (own["image_mean"], own["image_std"]) if own.get("do_normalize") else (0, 1)
        return Preprocessing(
            size=side,
            crop=min(crop, 1.0),
            stretch=stretch,
            interpolation=_RESAMPLING.get(int(own.get("resample", 2)), "bilinear"),
            mean=_per_channel(mean, unit),
            std=_per_channel(std, unit),
        )

    def published(self) -> Published:
        try:
            path = self._file(WEIGHTS)
        except Unavailable as error:
            try:
                shards = json.loads(self._file(INDEX).read_bytes())["weight_map"].values()
            except Unavailable:
                raise error from None
            path = [self._file(name) for name in set(shards)][-1]
        config = self.config()
        if not is_classifier(config):
            return Published(path.parent)
        names = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        return Published(path.parent, len(names), tuple(names[k] for k in sorted(names, key=int)))

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = json.loads(self._file("config.json").read_bytes())
        return {k: v for k, v in config.items() if k != "transformers_version" and k[0] != "_"}

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from osr_bench.backbones.transformers_network import build

        return build(config, task.n_classes, weights, classifier=is_classifier(config))

    def _file(self, name: str) -> Path:
        if not Path(self.name).is_absolute():
            return hub.file(self.name, name, offline=self.offline)
        if not (path := Path(self.name, name)).is_file():
            raise Unavailable(f"There is no file {path}. `save_pretrained` writes it.")
        return path


def is_classifier(config: Mapping[str, Any]) -> bool:
    return any("ForImageClassification" in name for name in config.get("architectures") or ())


def _per_channel(values: Any, unit: float) -> tuple[float, ...]:
    listed = values if isinstance(values, list | tuple) else [values]
    return tuple(round(value / unit, 8) for value in listed)
