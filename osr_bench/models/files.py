"""Describe a fitted model on disk, which consists of a card, the method's state and a network."""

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
    """The description of a fitted model, which an export stores as `model.json`."""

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
    accept: float = USUAL_RATE  # the share of known samples that `threshold` accepts
    # For each decision, these are the reasons why its threshold may accept too few known samples.
    doubts: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    defects: tuple[str, ...] = ()  # what the release that fitted the model got wrong
    validation_scores: tuple[float, ...] = ()  # in rising order, for thresholds at other rates
    code_sha256: dict[str, str] = {}  # noqa: RUF012  # the digest of each exported Python file

    def operating_point(self, decision: str | None, accept: Rate) -> OperatingPoint:
        """Return the user's operating point, completed by what the model was exported with."""
        if accept is None:
            return OperatingPoint.of(decision or self.decision, self.accept)
        # A rate asks for a threshold, so the native decision cannot be the default.
        default_decision = None if self.decision == "native" else self.decision
        return OperatingPoint.of(decision or default_decision, accept)

    def threshold_at(self, point: OperatingPoint) -> float:
        """Return the stored threshold if it is for `point`, or else derive the threshold."""
        same_rule = (point.decision == "conformal") == (self.decision == "conformal")
        if same_rule and point.accept == self.accept:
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
        """Show any reason to doubt that the threshold at `point` accepts its rate."""
        count = len(self.validation_scores)
        doubts = list(self.doubts.get(point.decision, ()))
        if point != NATIVE and 0 < count < point.fewest:
            doubts.append(point.too_few(count))
        measuring.warn_of(doubts)

    @classmethod
    def read(cls, folder: Path) -> "Card":
        """Read an export's card in today's form, and warn of the model's known defects."""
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
    """A model's card with the paths of its files, in the cache or in an export."""

    card: Card
    state: Path
    network: Path
    method: str  # the reference that finds the method's class on this machine
    is_export: bool = False
    trust_code: bool = False

    def guarded(self) -> AbstractContextManager[None]:
        """Return a context that limits which Python files the card can cause to run.

        The card of an export may come from anyone. A card in the cache was written by the user's
        own run, so the files of that run may run again.
        """
        origin = self.card.design.origin if self.card.design else None
        trusted_files = [] if self.is_export else registry.files_named([self.method, origin])
        return trust.only(trusted_files, "This model", trust_code=self.trust_code)

    def damaged(self) -> Path | None:
        """Return the first file that is missing or does not match its digest, if there is any."""
        expected = {self.state: self.card.state_sha256, self.network: self.card.network_sha256}
        for name, digest in self.card.code_sha256.items():
            expected[self.state.parent / name] = digest
        for path, digest in expected.items():
            if not path.is_file() or file_digest(path) != digest:
                return path
        return None

    def with_operating_point(self, point: OperatingPoint) -> "ModelFiles":
        """Return the same model with `point` as its default decision and rate."""
        threshold = self.card.threshold_at(point)
        self.card.warn_of(point)
        update = {"decision": point.decision, "accept": point.accept, "threshold": threshold}
        return replace(self, card=self.card.model_copy(update=update))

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
    return Task(
        len(data.classes),
        data.shape,
        spec.preset,
        backbone_recipe,
        spec.seed,
        device,
        data.sample_kind,
    )
