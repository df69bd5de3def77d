"""A fitted model on disk: a card that describes it, the method's state and its network."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError

from osr_bench import registry, source_code
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.files import file_digest
from osr_bench.method import Method, Task
from osr_bench.recipe import Recipe
from osr_bench.results.record import read_json
from osr_bench.results.spec import Spec
from osr_bench.schema import Frozen, describe

FORMAT = 1
CARD, STATE = "model.json", "method.safetensors"


class Card(Frozen):
    format: int = FORMAT
    label: str
    spec: Spec
    backbone_recipe: Recipe = Field(alias="backbone")
    method: str  # a registered name, or `file.py:Class`
    threshold: float
    fingerprint: str
    network_key: str
    network_sha256: str
    state_sha256: str

    @classmethod
    def read(cls, folder: Path) -> "Card":
        try:
            return cls.model_validate(read_json(folder / CARD, "model", FORMAT))
        except ValidationError as error:
            raise UsageError(f"{folder / CARD} is damaged: {describe(error)}") from None

    def to_json(self) -> str:
        return self.model_dump_json(indent=1, by_alias=True)


@dataclass(frozen=True)
class ModelFiles:
    card: Card
    state: Path
    network: Path
    method: str  # what finds its class from here

    def damaged(self) -> Path | None:
        expected = {self.state: self.card.state_sha256, self.network: self.card.network_sha256}
        return next(
            (p for p, d in expected.items() if not p.is_file() or file_digest(p) != d), None
        )

    def method_class(self) -> type[Method]:
        spec, cls = self.card.spec, registry.methods.load(self.method).cls
        known = spec.version in (cls.version, *cls.compatible_versions)
        if not known or spec.code not in (None, source_code.own_hash(cls)):
            raise UsageError(
                f"{spec.method} has changed since this model was fitted. Run it again."
            )
        return cls


def task_of(spec: Spec, backbone_recipe: Recipe, device: str) -> Task:
    data = spec.dataset
    return Task(len(data.classes), data.shape, spec.preset, backbone_recipe, spec.seed, device)


def encode_arrays(state: Mapping[str, Array], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.numpy.save({k: np.asarray(a, order="C") for k, a in state.items()}, metadata)


def decode_arrays(content: bytes) -> dict[str, Array]:
    """Arrays that may be written to, whatever the version of safetensors."""
    return {k: np.require(a, requirements="W") for k, a in safetensors.numpy.load(content).items()}
