"""`--backbone hf:REPOSITORY` and `hf:./FOLDER` take an image or text model of transformers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.backbone import Backbone, Preprocessing, Published
from osr_bench.backbones import hub, text_model
from osr_bench.errors import Unavailable, UsageError
from osr_bench.method import Task

if TYPE_CHECKING:
    from torch import nn

# transformers looks for weights in this order. An index lists the files of a large model.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
IMAGE_PROCESSOR = "preprocessor_config.json"
WHOLE_PROCESSOR = "processor_config.json"  # It may hold the image processor beside a tokeniser.
DUAL_ENCODERS = "clip", "siglip"  # the types of model that can classify by prompts
VOCABULARIES = "tokenizer.json", "spiece.model", "tokenizer.model", "vocab.json", "merges.txt"


class HuggingFace(Backbone):
    """This backbone is an image classifier or an encoder, from a repository or a local folder."""

    def __init__(self, name: str = "", *, offline: bool = False) -> None:
        if find_spec("transformers") is None:
            raise UsageError(
                "Texts and `--backbone hf:` need the `hf` extra: pip install transformers"
            )
        super().__init__(name, offline=offline)

    def preprocessing(self) -> Preprocessing:
        """Return the steps that the model's image processor is seen to take."""
        from osr_bench.backbones.library_transforms import LibraryTransform

        folder = self._processor_folder()
        config = self.config()  # An older processor takes its type from this file, so fetch it.
        if folder is None:
            return Preprocessing(unmatched_normalisation="it was saved without its image processor")
        processor = self._load_processor(folder)
        return LibraryTransform(
            self.name,
            lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
            grey=config.get("num_channels") == 1,
        ).measured()

    def published(self) -> Published:
        folder = self._weights_folder()
        config = self._own_config()
        names = config.get("architectures") or ()
        if not (is_classifier(config) or any("ForSequenceClass" in name for name in names)):
            return Published(folder)
        labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        classes = tuple(labels[index] for index in sorted(labels, key=int))
        return Published(folder, len(classes), classes)

    def config(self) -> dict[str, Any]:
        config = self._own_config()
        if not text_model.takes_texts(config):
            return config
        return text_model.describe(self.name, config, self._text_file, _parsed).model_dump()

    @property
    def is_dual(self) -> bool:
        """Return whether the model embeds images and texts in one space."""
        return self._own_config().get("model_type") in DUAL_ENCODERS

    def fetch_tokenizer(self) -> None:
        """Fetch the tokeniser's settings, and whichever of the usual vocabularies the model has."""
        self._file("tokenizer_config.json")
        vocabularies = []
        for name in VOCABULARIES:
            with suppress(Unavailable):  # Offline, nobody can say whether the model has this file.
                vocabularies.append(self._first_file(name))
        if not any(vocabularies):
            self._file(VOCABULARIES[0])

    def _own_config(self) -> dict[str, Any]:
        config = _read_json(self._file("config.json"))
        return {k: v for k, v in config.items() if k != "transformers_version" and k[0] != "_"}

    def build(self, task: Task, config: Mapping[str, Any], weights: Path | None) -> nn.Module:
        if text_model.is_description(config):  # The texts are embedded, and only a probe follows.
            from torch import nn

            return nn.Identity()
        if task.backbone.is_zero_shot:
            from osr_bench.backbones.dual_encoder import ImageHalf

            return ImageHalf(config["dual_encoder"], task.n_classes, weights)
        from osr_bench.backbones.transformers_network import build

        return build(config, task.n_classes, weights, classifier=is_classifier(config))

    def _processor_folder(self) -> Path | None:
        """Fetch the image processor's files, and return their folder if the model has any."""
        if "pretrained_cfg" in self.config():  # A model of timm has no file for its processor.
            return self._file("config.json").parent
        # transformers prefers the whole processor's file, but a cache without it must still serve.
        with suppress(Unavailable):
            if folder := self._folder_of_whole_processor():
                return folder
        path = self._first_file(IMAGE_PROCESSOR)
        return path.parent if path else self._folder_of_whole_processor()

    def _folder_of_whole_processor(self) -> Path | None:
        path = self._first_file(WHOLE_PROCESSOR)
        return path.parent if path and "image_processor" in _read_json(path) else None

    def _load_processor(self, folder: Path) -> Any:
        from transformers import AutoImageProcessor

        try:
            return AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        except (OSError, ValueError, ImportError) as error:
            raise UsageError(
                f"transformers cannot load the image processor of {self.name}, and a repository's "
                f"own code is never run. Upgrade transformers, or load the model in a function "
                f"that you give as `--backbone FILE.py:NAME`. The error was: {error}"
            ) from error

    def _weights_folder(self) -> Path:
        """Fetch the file of weights, or else all its shards, and return their folder."""
        path = self._first_file(*WEIGHTS)
        if path is None:
            raise UsageError(
                f"{self.name} has no weights for PyTorch: neither {WEIGHTS[0]} nor {WEIGHTS[2]}. "
                "Choose a model that has them, or leave out --pretrained."
            )
        if path.suffix == ".json":
            for shard in sorted(set(_read_json(path)["weight_map"].values())):
                self._file(shard)
        return path.parent

    def _file(self, name: str) -> Path:
        if path := self._first_file(name):
            return path
        raise Unavailable(f"{self.name} has no file {name}. `save_pretrained` writes it.")

    def _text_file(self, name: str) -> Path | None:
        """Return a file that a text model may lack. A whole download shows that it does."""
        try:
            return self._first_file(name)
        except Unavailable:
            if hub.is_whole(self.name):
                return None
            raise

    def _first_file(self, *names: str) -> Path | None:
        """Return the first of these files that the folder or the repository has."""
        if not Path(self.name).is_absolute():
            return hub.first_file(self.name, names, offline=self.offline)
        return next(filter(Path.is_file, (Path(self.name, name) for name in names)), None)


def is_classifier(config: Mapping[str, Any]) -> bool:
    return any("ForImageClassification" in name for name in config.get("architectures") or ())


def _read_json(path: Path) -> dict[str, Any]:
    content = _parsed(path)
    if not isinstance(content, dict):
        raise UsageError(f"{path} is damaged: it is no JSON object. Save or download it again.")
    return content


def _parsed(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}. Save or download it again.") from None
