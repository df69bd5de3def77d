"""Describe a fitted model on disk, which consists of a card, the method's state and a network."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from osr_bench.backbones import sources
from osr_bench.backbones.design import Design
from osr_bench.backbones.tokenizer import TextTokenizer
from osr_bench.core import progress, registry, source_code
from osr_bench.core.files import file_digest
from osr_bench.core.user_code import held_objects, trust
from osr_bench.data.spec import DataRequest
from osr_bench.errors import UsageError
from osr_bench.method import Method, Task
from osr_bench.models.card import Card
from osr_bench.recipe import Recipe
from osr_bench.results import migrate
from osr_bench.results.spec import Spec
from osr_bench.samples import VECTORS

CARD, STATE = "model.json", "method.safetensors"


class EncoderFiles(NamedTuple):
    weights: Path
    tokenizer: Path


@dataclass(frozen=True)
class ModelFiles:
    """A model's card with the paths of its files, in the cache or in an export."""

    card: Card
    state: Path
    network: Path
    method: str  # the reference that finds the method's class on this machine
    is_export: bool = False
    trust_code: bool = False
    data: DataRequest | None = None  # the data of a cached model's run
    encoder: EncoderFiles | None = None  # if the samples are texts

    def guarded(self) -> AbstractContextManager[None]:
        """Return a context that limits which Python files the card can cause to run.

        The card of an export may come from anyone. A card in the cache was written by the user's
        own run, so the files of that run may run again.
        """
        origin = self.card.design.origin if self.card.design else None
        references = [self.method, origin, self.data.reference if self.data else None]
        trusted_files = [] if self.is_export else registry.files_named(references)
        return trust.only(trusted_files, "This model", trust_code=self.trust_code)

    def damaged(self) -> Path | None:
        """Return the first file that is missing or does not match its digest, if there is any."""
        expected = {self.state: self.card.state_sha256, self.network: self.card.network_sha256}
        if self.encoder and (encoder := self.card.encoder):
            expected[self.encoder.weights] = encoder.weights_sha256
            expected[self.encoder.tokenizer] = encoder.tokenizer_sha256
        for name, digest in self.card.code_sha256.items():
            expected[self.state.parent / name] = digest
        for path, digest in expected.items():
            if not path.is_file() or file_digest(path) != digest:
                return path
        return None

    def tokenizer(self) -> TextTokenizer | None:
        if not (self.encoder and self.card.encoder):
            return None
        return TextTokenizer(
            self.encoder.tokenizer.read_bytes(), self.card.encoder.model.max_tokens
        )

    def with_card(self, card: Card) -> "ModelFiles":
        return replace(self, card=card)

    def with_backbone(self, origin: str) -> "ModelFiles":
        """Return the same model with its backbone's code taken from `origin`."""
        if self.card.design is None or self.card.backbone_recipe.is_built_in:
            raise UsageError("This model has a built-in network, so it takes no backbone.")
        design = self.card.design.model_copy(update={"origin": origin})
        return replace(self, card=self.card.model_copy(update={"design": design}))

    def checked_design(self) -> Design | None:
        """Return the backbone's design, after checking that the backbone has not changed."""
        recipe, design = self.card.backbone_recipe, self.card.design
        if design is None:
            if not self.card.spec.own_network:
                raise UsageError("The model's card does not describe its backbone.")
            return None
        if earlier := migrate.earlier_design(recipe, design):
            return earlier
        source = sources.find(design.origin)
        if source.backbone.version != recipe.version:
            raise _changed_error(recipe.network)
        if source.digest(design.config) != recipe.code:
            self._handle_changed_code(recipe.network, design.origin)
        return design

    def method_class(self) -> type[Method]:
        """Return the method's class, after checking that the method has not changed."""
        spec = self.card.spec
        plugin = registry.methods.load(self.method)
        cls = plugin.cls
        if spec.version not in (cls.version, *cls.compatible_versions):
            raise _changed_error(spec.method)
        if spec.code and spec.code != source_code.hash_of(cls, plugin.file):
            self._handle_changed_code(spec.method, self.method)
        return cls

    def _handle_changed_code(self, name: str, origin: str) -> None:
        """Refuse a cached model whose code has another hash than in its run.

        An export is accepted, because it must outlive upgrades: it holds the user's files, and
        installed plugins have versions. An object that was passed from Python gets only a warning,
        because its hash also changes with the version of Python.
        """
        if held_objects.name_in(origin):
            progress.warn(
                f"{name} is not the same code, or not the same Python, as in this model's run."
            )
        elif not self.is_export:
            raise _changed_error(name)


def _changed_error(name: str) -> UsageError:
    return UsageError(f"{name} has changed since this model was fitted. Run it again.")


def task_of(spec: Spec, backbone_recipe: Recipe, device: str) -> Task:
    """Return the task that a run's method is constructed with."""
    data = spec.dataset
    shape, kind = data.shape, data.sample_kind
    if spec.encoded_width:
        shape, kind = (spec.encoded_width,), VECTORS
    return Task(len(data.classes), shape, spec.preset, backbone_recipe, spec.seed, device, kind)
