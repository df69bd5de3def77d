"""Define what the two formats of graph have in common, and the metadata that clients read."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Self

from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.models.card import Card
from osr_bench.models.readers import reader_for
from osr_bench.models.readers.images import ImageReader
from osr_bench.results.labels import without_folders

if TYPE_CHECKING:
    from torch import nn
    from torch.export import ExportedProgram

CARD_KEY = "osr_bench"  # the entry of the metadata that holds the card


class Graph(ABC):
    """A detector's whole computation, apart from any file."""

    @classmethod  # noqa: B027
    def check_installed(cls) -> None:
        """Raise an error if a library that writes this format is missing."""

    @classmethod
    @abstractmethod
    def of(cls, program: ExportedProgram, input_names: list[str], card: Card) -> Self:
        """Convert a traced detector to this format."""

    @classmethod
    @abstractmethod
    def read(cls, path: Path, *, trust_code: bool) -> tuple[Self, Card]:
        """Return the graph and the card in a file, and refuse a damaged or foreign file."""

    @abstractmethod
    def write(self, path: Path, metadata: dict[str, str]) -> None: ...

    @abstractmethod
    def run(self, inputs: dict[str, Array]) -> dict[str, Array]: ...

    @abstractmethod
    def with_threshold(self, threshold: float) -> Self:
        """Return the same graph, in which the scores above `threshold` are rejected."""

    def module(self) -> nn.Module:
        raise UsageError("This graph is no torch module. Export the model to .pt2 or to a folder.")


def foreign_error(path: Path) -> UsageError:
    return UsageError(
        f"{path} is not a model that osr-bench exported, or it has been cut short or changed since."
    )


def metadata_of(card: Card) -> dict[str, str]:
    """Return a graph's metadata, in which each value is JSON and none holds a path."""
    data = card.spec.dataset
    uses_own_rule = card.own_rule and card.decision == "native"
    about: dict[str, object] = {
        "classes": data.classes,
        "method": card.spec.method,
        "threshold": None if uses_own_rule else card.threshold,
    }
    reader = reader_for(card.spec)
    if isinstance(reader, ImageReader):
        about |= _image_steps(reader)
    elif card.encoder:
        about["max_tokens"] = card.encoder.model.max_tokens
    elif card.encoding:
        about["numbers"] = [data.features[index] for index in card.encoding.number_columns]
        about |= {"categories": data.categories, "words": card.encoding.words}
    elif data.sample_kind.has_samples and data.features:
        about["features"] = data.features
    portable = card.model_copy(update={"method": without_folders(card.method), "design": None})
    texts = {name: json.dumps(value) for name, value in about.items()}
    return texts | {CARD_KEY: portable.model_dump_json()}


def _image_steps(reader: ImageReader) -> dict[str, object]:
    decoding = reader.decoding
    height, width, channels = decoding.shape
    scaling = None
    if fit := decoding.fit:
        scaling = {"side": fit.scaled, "stretch": fit.stretch, "filter": fit.interpolation.upper()}
    return {
        "size": [width, height],
        "mode": "L" if channels == 1 else "RGB",
        "scaling": scaling,
        "upright": not decoding.plain,
        "window": decoding.window,
    }
