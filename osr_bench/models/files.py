"""A fitted model on disk: a card that describes it, the method's state and its network."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from osr_bench.backbones import sources
from osr_bench.backbones.design import Design
from osr_bench.core import progress, registry, source_code
from osr_bench.core.files import file_digest
from osr_bench.core.schema import Frozen
from osr_bench.core.user_code import held_objects, trust
from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import NATIVE, USUAL_RATE, OperatingPoint, Rate, percent
from osr_bench.method import Method, Task
from osr_bench.recipe import Recipe
from osr_bench.results import measuring, migrate
from osr_bench.results.record import damage_reported, read_json
from osr_bench.results.spec import Spec

FORMAT = 3
CARD, STATE = "model.json", "method.safetensors"


class Card(Frozen):
    format: int = FORMAT
    label: str
    spec: Spec
    backbone_recipe: Recipe
    design: Design | None = None
    method: str  # a registered name, or `file.py:Class`
    threshold: float
    fingerprint: str
    network_key: str
    network_sha256: str
    state_sha256: str
    decision: str = "native"  # what `predict` uses unless it is told otherwise
    accept: float = USUAL_RATE  # the rate of `threshold`
    doubts: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  # of its thresholds, by decision
    defects: tuple[str, ...] = ()  # what the release that fitted the model got wrong
    validation_scores: tuple[float, ...] = ()  # in rising order, for other rates
    code_sha256: dict[str, str] = {}  # noqa: RUF012  # of an export's Python files, by their paths

    def point(self, decision: str | None, accept: Rate) -> OperatingPoint:
        """What a user asks for, completed by what the model was exported with."""
        own = None if accept is not None and self.decision == "native" else self.decision
        return OperatingPoint.of(decision or own, self.accept if accept is None else accept)

    def threshold_at(self, point: OperatingPoint) -> float:
        rule = (point.decision == "conformal", point.accept)
        if rule == (self.decision == "conformal", self.accept):
            return self.threshold
        if not (count := len(self.validation_scores)):
            raise UsageError(
                f"This model has no validation scores, so it accepts {percent(self.accept)} and "
                "no other rate. Export it again, from a run that has its per-sample predictions."
            )
        if point.rank(count) > count:
            raise UsageError(f"{point.too_few(count)}.")
        return self.validation_scores[point.rank(count) - 1]

    def warn_of(self, point: OperatingPoint) -> None:
        count, doubts = len(self.validation_scores), list(self.doubts.get(point.decision, ()))
        if point != NATIVE and 0 < count < point.fewest:
            doubts.append(point.too_few(count))
        measuring.warn_of(doubts)

    @classmethod
    def read(cls, folder: Path) -> "Card":
        content = read_json(folder / CARD, "model", FORMAT)
        with damage_reported(str(folder / CARD)):
            if content["format"] <= migrate.LAST_OLDER_FORMAT:
                content = migrate.card(content)
            card = cls.model_validate(content | {"format": FORMAT})
        for defect in card.defects:
            progress.warn(
                f"Do not rely on the model in {folder}: {defect}. Run and export it again."
            )
        return card

    def to_json(self) -> str:
        return self.model_dump_json(indent=1)


@dataclass(frozen=True)
class ModelFiles:
    card: Card
    state: Path
    network: Path
    method: str  # what finds its class from here
    is_export: bool = False
    trust_code: bool = False

    def guarded(self) -> AbstractContextManager[None]:
        """Return the context for all that acts on the card.

        The card of an export may come from anyone. One in the cache was written by the user's own
        run, so the files of that run may run again.
        """
        origin = self.card.design.origin if self.card.design else None
        own = [] if self.is_export else registry.files_named([self.method, origin])
        return trust.only(own, "This model", trust_code=self.trust_code)

    def damaged(self) -> Path | None:
        expected = {self.state: self.card.state_sha256, self.network: self.card.network_sha256}
        expected |= {self.state.parent / name: one for name, one in self.card.code_sha256.items()}
        return next(
            (p for p, d in expected.items() if not p.is_file() or file_digest(p) != d), None
        )

    def deciding_at(self, point: OperatingPoint) -> "ModelFiles":
        threshold = self.card.threshold_at(point)
        self.card.warn_of(point)
        own = {"decision": point.decision, "accept": point.accept, "threshold": threshold}
        return replace(self, card=self.card.model_copy(update=own))

    def with_backbone(self, origin: str) -> "ModelFiles":
        if self.card.design is None or self.card.backbone_recipe.is_built_in:
            raise UsageError("This model has a built-in network, so it takes no backbone.")
        design = self.card.design.model_copy(update={"origin": origin})
        return replace(self, card=self.card.model_copy(update={"design": design}))

    def checked_design(self) -> Design | None:
        recipe, design = self.card.backbone_recipe, self.card.design
        if design is None:
            if not self.card.spec.own_network:
                raise UsageError("The model's card does not describe its backbone.")
            return None
        if earlier := migrate.earlier_design(recipe, design):
            return earlier
        source = sources.find(design.origin)
        if source.backbone.version != recipe.version:
            raise _changed(recipe.network)
        if source.digest(design.config) != recipe.code:
            self._meet_other_code(recipe.network, design.origin)
        return design

    def method_class(self) -> type[Method]:
        spec, plugin = self.card.spec, registry.methods.load(self.method)
        cls = plugin.cls
        if spec.version not in (cls.version, *cls.compatible_versions):
            raise _changed(spec.method)
        if spec.code and spec.code != source_code.hash_of(cls, plugin.file):
            self._meet_other_code(spec.method, self.method)
        return cls

    def _meet_other_code(self, name: str, origin: str) -> None:
        """An export outlives upgrades: it holds the user's files, and packages have versions."""
        if held_objects.name_in(origin):  # an object's hash also changes with the version of Python
            progress.warn(
                f"{name} is not the same code, or not the same Python, as in this model's run."
            )
        elif not self.is_export:
            raise _changed(name)


def _changed(name: str) -> UsageError:
    return UsageError(f"{name} has changed since this model was fitted. Run it again.")


def task_of(spec: Spec, backbone_recipe: Recipe, device: str) -> Task:
    data = spec.dataset
    return Task(
        len(data.classes),
        data.shape,
        spec.preset,
        backbone_recipe,
        spec.seed,
        device,
        data.sample_kind,
    )
