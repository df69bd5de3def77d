"""Resolve one request into the content that identifies its run. Read `resolve` first."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from osr_bench.backbones.sources import BackboneSource
from osr_bench.core import registry, source_code
from osr_bench.core.schema import changed_fields, parse
from osr_bench.data import auxiliary
from osr_bench.data.auxiliary import Auxiliary
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import UsageError
from osr_bench.method import Method, NetworkMethod, Task
from osr_bench.planning import (
    backbone_choice,
    designs,
    method_backbones,
    own_networks,
    text_encoders,
    zero_shot,
)
from osr_bench.planning.backbone_choice import ChosenBackbone
from osr_bench.planning.grids import uses_backbone
from osr_bench.planning.resolved_run import KeyInputs, ResolvedRun, training_params
from osr_bench.planning.text_encoders import ChosenEncoder
from osr_bench.recipe import Recipe
from osr_bench.results.spec import Request, Spec
from osr_bench.samples import TEXTS, VECTORS
from osr_bench.training import presets

# These are the options of a request whose method does not use the shared backbone.
_NO_BACKBONE = {
    "backbone": None,
    "pretrained": False,
    "checkpoint": None,
    "frozen": False,
    "class_order": (),
    "zero_shot": False,
    "prompts": (),
    "class_names": (),
}


@dataclass(frozen=True)
class LoadedMethod:
    """A method with the hash of its code, which is taken once for a whole grid."""

    plugin: registry.Plugin[Method]
    code: str

    @classmethod
    def of(cls, plugin: registry.Plugin[Method]) -> "LoadedMethod":
        return cls(plugin, source_code.hash_of(plugin.cls, plugin.file))


def parse_params(plugin: registry.Plugin[Method], values: dict[str, Any]) -> BaseModel:
    return parse(plugin.cls.Params, values, f"parameter of {plugin.name}")


def resolve(
    method: LoadedMethod, request: Request, data: OpenedDataset, source: BackboneSource | None
) -> ResolvedRun:
    """Return a request's spec, and all that the keys of its networks depend on.

    `source` is the backbone that the user chose, if any.
    """
    resolver = _Resolver(method, request, data, source)
    needs = tuple(resolver.new_method(resolver.preset_recipe).needs)
    outliers = resolver.trainer.outliers if resolver.trainer else None
    if "auxiliary" in needs:
        outliers = resolver.open_outliers()

    backbone = resolver.choose_backbone()
    backbone_inputs = None
    if uses_backbone(method.plugin.cls):
        backbone_inputs = resolver.backbone_inputs(backbone)

    default_recipe, recipe = backbone.default_recipe, backbone.recipe
    own_network_inputs = None
    if resolver.has_own_network:
        default_recipe, recipe = resolver.own_recipes(backbone)
        own_network_inputs = resolver.own_network_inputs(recipe, backbone_inputs, outliers)

    return ResolvedRun(
        request=resolver.stored_request(backbone, _changes(recipe, default_recipe), outliers),
        spec=resolver.spec(recipe, backbone, outliers),
        chosen_backbone=backbone,
        backbone_inputs=backbone_inputs,
        own_network_inputs=own_network_inputs,
        outliers=outliers,
        needs=needs,
        encoder=resolver.encoder,
        trainer=resolver.trainer,
    )


class _Resolver:
    """The steps of `resolve`, with the arguments and the checked parameters that they share."""

    def __init__(
        self,
        method: LoadedMethod,
        request: Request,
        data: OpenedDataset,
        source: BackboneSource | None,
    ) -> None:
        self.method, self.request, self.data, self.source = method, request, data, source
        self.name, self.cls = method.plugin.name, method.plugin.cls
        self.has_own_network = issubclass(self.cls, NetworkMethod)
        self._check_kind_of_sample()
        self.params = parse_params(method.plugin, request.params)
        self.param_values = self.params.model_dump(mode="json")
        self.preset_recipe = presets.default_recipe(request.preset, data.known)
        self.known = data.encoded  # the samples as the method sees them
        self.trainer, self.trainer_spec = None, None
        if source and (plugin := source.trainer):
            if self.has_own_network:
                self.source = None  # The backbone is meant for the command's post-hoc methods.
            else:
                trainer = LoadedMethod(plugin, str(source.code))
                self.trainer = resolve(trainer, request.for_trainer(plugin.origin), data, None)
                self.trainer_spec = self.trainer.as_trainer(plugin.cls)
        self.encoder = self.trainer.encoder if self.trainer else self._choose_encoder()
        if self.encoder:
            width = self.encoder.published.model.width
            self.known = replace(data.known, shape=(width,), kind=VECTORS)

    def _choose_encoder(self) -> ChosenEncoder | None:
        source, data = self.source, self.data
        if data.known.kind == TEXTS:
            return text_encoders.choose(
                self.request, source, self.preset_recipe, data, own_network=self.has_own_network
            )
        if source and source.takes_texts:
            raise UsageError(f"{source.name} takes texts, and {data.name} holds {data.known.kind}.")
        return None

    def _check_kind_of_sample(self) -> None:
        kind = self.data.known.kind
        if not kind.has_samples and (self.has_own_network or self.cls.images_only):
            raise UsageError(
                f"{self.name} needs the samples, and given outputs have none. Leave it out."
            )
        if self.cls.images_only and not kind.is_image:
            raise UsageError(
                f"{self.name} works on images only, and {self.data.name} holds {kind.name}."
            )

    def new_method(self, backbone_recipe: Recipe) -> Any:
        """Return an unfitted method that finds `backbone_recipe` in its `task.backbone`."""
        return self.cls(self.params, Task.of(self.known, self.request.preset, backbone_recipe))

    def open_outliers(self) -> Auxiliary:
        if not self.request.auxiliary:
            raise UsageError(
                f"{self.name} learns from outliers that are none of the test sets. Give them with "
                "`--auxiliary NAME_OR_PATH`, as in `--auxiliary tinyimagenet`."
            )
        return auxiliary.open_outliers(self.request.auxiliary, self.data)

    def choose_backbone(self) -> ChosenBackbone:
        """Return the shared backbone. A method that does not use it gets only a recipe."""
        if not uses_backbone(self.cls):
            method = self.new_method(self.preset_recipe)
            return own_networks.adapt_preset(self.name, method, self.method.code)
        request = self.request.for_backbone() if self.has_own_network else self.request
        if self.source and self.trainer_spec:
            backbone = method_backbones.choose(request, self.source, self.trainer_spec, self.known)
        elif not self.encoder:
            backbone = backbone_choice.choose(request, self.source, self.preset_recipe, self.data)
        elif self.has_own_network:  # The method starts from the preset's network on the embeddings.
            request = request.model_copy(update=_NO_BACKBONE)
            backbone = backbone_choice.choose(request, None, self.preset_recipe, self.data)
        else:
            backbone = self.encoder.backbone
        if backbone.design:
            method = self.new_method(backbone.recipe)
            designs.check_serves(self.name, method, backbone.recipe, backbone.design)
            if backbone.recipe.is_zero_shot:
                zero_shot.check_method(self.name, method)
        return backbone

    def own_recipes(self, backbone: ChosenBackbone) -> tuple[Recipe, Recipe]:
        """Return the recipe of the method's own network, before and after the user's --set."""
        default = self.new_method(backbone.recipe).recipe()
        recipe = default.changed(**self.request.recipe)
        if backbone.recipe.is_fixed and not recipe.epochs:
            raise UsageError(
                f"{self.name} would not be trained, as its recipe has 0 epochs, like this "
                f"backbone's. Set {self.name}.recipe.epochs, or override `recipe`."
            )
        return default, recipe

    def own_network_inputs(
        self, recipe: Recipe, backbone_inputs: KeyInputs | None, outliers: Auxiliary | None
    ) -> KeyInputs:
        cls, code = self.cls, self.method.code
        params = training_params(cls, self.param_values)
        inputs = self._training_inputs(recipe)
        # The code counts, so that an edited loss never meets the network that the old loss trained.
        inputs["method"] = [self.name, cls.version, code, self.request.preset, params]
        if backbone_inputs:
            inputs["backbone"] = backbone_inputs
        if outliers:
            inputs["auxiliary"] = outliers.part.digest
        return inputs

    def backbone_inputs(self, backbone: ChosenBackbone) -> KeyInputs:
        inputs = self._training_inputs(backbone.recipe)
        if backbone.design and backbone.design.order:
            inputs["order"] = backbone.design.order
        if self.trainer:
            inputs["trainer"] = self.trainer.own_network_inputs
        if backbone.recipe.is_zero_shot:
            inputs["names"] = self.known.classes
        return inputs

    def _training_inputs(self, recipe: Recipe) -> KeyInputs:
        """Return what every network depends on: its data, its recipe and the training code."""
        known = self.known
        inputs: KeyInputs = {"train": known.train.digest, "classes": len(known.classes)}
        if known.validation:
            inputs["validation"] = known.validation.digest
        inputs["recipe"] = recipe.model_dump(mode="json")
        inputs["version"] = presets.TRAINING_VERSION
        if self.encoder:
            inputs["encoder"] = self.encoder.published.key
        return inputs

    def spec(self, recipe: Recipe, backbone: ChosenBackbone, outliers: Auxiliary | None) -> Spec:
        tunes_backbone = self.has_own_network and uses_backbone(self.cls)
        return Spec(
            method=self.name,
            version=self.cls.version,
            code=self.method.code,
            params=self.param_values,
            dataset=self.data.spec,
            preset=self.request.preset,
            own_network=self.has_own_network,
            recipe=recipe,
            training_version=presets.TRAINING_VERSION,
            seed=self.request.seed,
            backbone_recipe=backbone.recipe if tunes_backbone else None,
            trainer=self.trainer_spec,
            auxiliary=outliers.spec if outliers else None,
            encoder=self.encoder.backbone.recipe if self.encoder else None,
            encoded_width=None if self.known.kind == self.data.known.kind else self.known.shape[0],
        )

    def stored_request(
        self, backbone: ChosenBackbone, recipe_changes: dict[str, Any], outliers: Auxiliary | None
    ) -> Request:
        """Return the request as a record stores it, without default or unused settings."""
        update: dict[str, Any] = {
            "method": self.method.plugin.origin,
            "data": self.data.request,
            "params": self._changed_params(),
            "recipe": recipe_changes,
            "auxiliary": outliers.reference if outliers else None,
        }
        if not uses_backbone(self.cls):
            update |= _NO_BACKBONE
        elif self.source and self.source.name != self.preset_recipe.network:
            update["backbone"] = self.source.origin
        else:
            update["backbone"] = None
        if self.has_own_network and uses_backbone(self.cls):
            update["backbone_changes"] = _changes(backbone.recipe, backbone.default_recipe)
        if self.trainer:
            update["trainer_params"] = self.trainer.request.params
            update["trainer_recipe"] = self.trainer.request.recipe
            update["backbone_changes"] = self.trainer.request.backbone_changes
        elif self.encoder:
            update |= self.encoder.options
        return self.request.model_copy(update=update)

    def _changed_params(self) -> dict[str, Any]:
        changed = changed_fields(self.params)
        return {name: value for name, value in self.param_values.items() if name in changed}


def _changes(recipe: Recipe, default: Recipe) -> dict[str, Any]:
    """Return the fields in which a recipe differs from its default, as JSON values."""
    as_json = recipe.model_dump(mode="json")
    return {name: as_json[name] for name, value in recipe if value != getattr(default, name)}
