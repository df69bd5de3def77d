"""`--backbone hf:REPOSITORY` and `hf:./FOLDER` take an image model of transformers."""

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
    """This backbone is an image classifier or an encoder, from a repository or a local folder."""

    def __init__(self, name: str = "", *, offline: bool = False) -> None:
        if find_spec("transformers") is None:
            raise UsageError("`--backbone hf:` needs the `hf` extra: pip install transformers")
        super().__init__(name, offline=offline)

    def preprocessing(self) -> Preprocessing:
        """Return the preprocessing of the model's image processor.

        The processor itself is asked, because a repository's file leaves the defaults out.
        """
        if Path(self.name).is_absolute() and not Path(self.name, PROCESSOR).exists():
            return Preprocessing()
        from transformers import AutoImageProcessor

        self.config()  # An older processor takes its type from the model's file, so fetch that too.
        folder = self._file(PROCESSOR).parent
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False).to_dict()
        side, crop, stretch = self._geometry(processor)
        mean, std = _normalisation(processor)
        return Preprocessing(
            size=side,
            crop=min(crop, 1.0),
            stretch=stretch,
            interpolation=_RESAMPLING.get(int(processor.get("resample", 2)), "bilinear"),
            mean=mean,
            std=std,
        )

    def published(self) -> Published:
        folder = self._weights_folder()
        config = self.config()
        if not is_classifier(config):
            return Published(folder)
        labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        classes = tuple(labels[index] for index in sorted(labels, key=int))
        return Published(folder, len(classes), classes)

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = json.loads(self._file("config.json").read_bytes())
        return {k: v for k, v in config.items() if k != "transformers_version" and k[0] != "_"}

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        from osr_bench.backbones.transformers_network import build

        return build(config, task.n_classes, weights, classifier=is_classifier(config))

    def _geometry(self, processor: Mapping[str, Any]) -> tuple[int, float, bool]:
        """Return the `size`, `crop` and `stretch` of `Preprocessing` for a processor's settings."""
        size = processor.get("size") or {}
        crop_size: dict[str, int] = {}
        if processor.get("do_center_crop"):
            crop_size = processor.get("crop_size") or {}
        scaled_side = size.get("shortest_edge") or size.get("height")
        is_square = all(sides.get("height") == sides.get("width") for sides in (size, crop_size))
        if not scaled_side or not is_square or processor.get("do_flip_channel_order"):
            raise UsageError(f"{self.name} prepares images in a way that osr-bench cannot repeat.")
        stretch = "height" in size
        if crop_size:
            return crop_size["height"], crop_size["height"] / scaled_side, stretch
        if not processor.get("crop_pct"):
            return scaled_side, 1.0, stretch
        # ConvNeXt's processor, which ResNets share, crops small images and stretches large images.
        if scaled_side < 384:
            return scaled_side, processor["crop_pct"], False
        return scaled_side, 1.0, True

    def _weights_folder(self) -> Path:
        """Fetch the file of weights, or else all its shards, and return their folder."""
        try:
            return self._file(WEIGHTS).parent
        except Unavailable as error:
            try:
                shards = json.loads(self._file(INDEX).read_bytes())["weight_map"].values()
            except Unavailable:
                raise error from None
            paths = [self._file(name) for name in set(shards)]
            return paths[-1].parent

    def _file(self, name: str) -> Path:
        if not Path(self.name).is_absolute():
            return hub.file(self.name, name, offline=self.offline)
        if not (path := Path(self.name, name)).is_file():
            raise Unavailable(f"There is no file {path}. `save_pretrained` writes it.")
        return path


def is_classifier(config: Mapping[str, Any]) -> bool:
    return any("ForImageClassification" in name for name in config.get("architectures") or ())


def _normalisation(processor: Mapping[str, Any]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return a processor's mean and standard deviation, for pixel values in [0, 1]."""
    white = 255 * processor["rescale_factor"] if processor.get("do_rescale") else 255
    if processor.get("do_normalize"):
        mean, std = processor["image_mean"], processor["image_std"]
    else:
        mean, std = 0, 1
    return _per_channel(mean, white), _per_channel(std, white)


def _per_channel(values: Any, unit: float) -> tuple[float, ...]:
    listed = values if isinstance(values, list | tuple) else [values]
    return tuple(round(value / unit, 8) for value in listed)
