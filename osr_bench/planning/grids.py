"""Expand `--set` values into the parameter sets of one method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from osr_bench.core.registry import Plugin
from osr_bench.errors import UsageError, choose
from osr_bench.method import Method, NetworkMethod
from osr_bench.recipe import NamedParts, Recipe, Scaling, fields_of

# These fields of a recipe are chosen with a flag, and never with --set.
_FLAG_OF_FIELD = {
    "network": "--backbone",
    "version": "--backbone",
    "code": "--backbone",
    "pretrained": "--pretrained",
    "weights": "--checkpoint",
    "frozen": "--frozen",
    "class_order": "--class-order",
    "prompts": "--prompt",
    "class_names": "--class-names",
}
_BACKBONE_ONLY = fields_of(Scaling, NamedParts) | {"probe_first"}

Axes = dict[str, list[Any]]  # the values to try, by the name of a setting


@dataclass
class Grid:
    """The values to try for one method. Each field fills the `Request` field of the same name."""

    params: Axes = field(default_factory=dict)
    recipe: Axes = field(default_factory=dict)
    backbone_changes: Axes = field(default_factory=dict)  # if `recipe` is for the method's network
    trainer_params: Axes = field(default_factory=dict)
    trainer_recipe: Axes = field(default_factory=dict)

    def size(self) -> int:
        return math.prod(len(values) for axes in vars(self).values() for values in axes.values())

    def points(self) -> Iterator[dict[str, dict[str, Any]]]:
        """Yield each combination of values, as keyword arguments for a `Request`."""
        for point in product(*map(_combinations, vars(self).values())):
            yield dict(zip(vars(self), point, strict=True))


def _combinations(axes: Axes) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def tunes_backbone(cls: type[Method]) -> bool:
    """Return whether a method trains a network of its own that starts from the backbone."""
    return issubclass(cls, NetworkMethod) and cls.starts_from_backbone


def uses_backbone(cls: type[Method]) -> bool:
    """Return whether a method is post-hoc, or starts its own network from the shared backbone."""
    return not issubclass(cls, NetworkMethod) or cls.starts_from_backbone


def grids(
    assigned: Mapping[str, Any],
    methods: Sequence[Plugin[Method]],
    trainer: Plugin[Method] | None = None,
) -> dict[str, Grid]:
    """Return each method's grid by its name. Every setting must reach at least one method.

    `trainer` is the method whose network the post-hoc methods use, if there is any.
    """
    classes = {plugin.name: plugin.cls for plugin in (*methods, *filter(None, [trainer]))}
    grid_of = {name: Grid() for name in classes}
    post_hoc = [name for name, cls in classes.items() if not issubclass(cls, NetworkMethod)]
    backbone_users = [name for name, cls in classes.items() if uses_backbone(cls)]
    owners = [*classes, "backbone"] if backbone_users else [*classes]
    for path, value in assigned.items():
        owner, _, name = path.partition(".")
        if not name:
            raise UsageError(f"Say whose setting {path!r} is, as in {methods[0].name}.{path}.")
        owner = choose("method in --set", owner, owners)
        if owner == "backbone":
            reached = _reached_beside(trainer, name, post_hoc) if trainer else backbone_users
            for method in reached:
                grid = grid_of[method]
                axes = grid.recipe if method in post_hoc else grid.backbone_changes
                _add_axis(axes, Recipe, name, value, "backbone setting")
        elif name.lower().startswith("recipe."):
            name = name.partition(".")[2]
            if owner in post_hoc:
                raise UsageError(f"{owner} uses the shared backbone: set backbone.{name}.")
            _add_axis(grid_of[owner].recipe, Recipe, name, value, "recipe setting")
        else:
            params_class = classes[owner].Params
            _add_axis(grid_of[owner].params, params_class, name, value, f"parameter of {owner}")
    if trainer:
        _pass_on(grid_of, trainer, post_hoc, is_run=any(m.name == trainer.name for m in methods))
    return grid_of


def _reached_beside(trainer: Plugin[Method], name: str, post_hoc: list[str]) -> list[str]:
    """Return the methods that backbone.NAME changes, if the backbone is the `trainer`'s network."""
    if name.lower() in ("head", "layers"):
        return post_hoc
    if not uses_backbone(trainer.cls):
        raise UsageError(f"{trainer.name} trains this backbone: set {trainer.name}.recipe.{name}.")
    return [trainer.name]


def _pass_on(
    grid_of: Mapping[str, Grid], trainer: Plugin[Method], post_hoc: Sequence[str], *, is_run: bool
) -> None:
    """Give the post-hoc methods the trainer's axes, apart from those of its own detector."""
    assert issubclass(trainer.cls, NetworkMethod)
    trainers_grid = grid_of[trainer.name]
    of_detector = [name for name in trainers_grid.params if name in trainer.cls.detector_params]
    if of_detector and not is_run:
        raise UsageError(f"{trainer.name}.{of_detector[0]} does not change its network.")
    params = {name: axis for name, axis in trainers_grid.params.items() if name not in of_detector}
    for name in post_hoc:
        grid = grid_of[name]
        grid.trainer_params, grid.trainer_recipe = params, trainers_grid.recipe
        grid.backbone_changes = trainers_grid.backbone_changes


def _add_axis(axes: Axes, model: type[BaseModel], name: str, value: Any, kind: str) -> None:
    """Add the values for one field of `model`. `kind` says in messages what the field is."""
    name = choose(kind, name.replace("-", "_"), model.model_fields)
    if model is Recipe and name in _FLAG_OF_FIELD:
        raise UsageError(f"Choose the backbone's {name} with {_FLAG_OF_FIELD[name]}.")
    if kind == "recipe setting" and name in _BACKBONE_ONLY:
        raise UsageError(f"{name} is a setting of the shared backbone alone.")
    values = list(value) if isinstance(value, list | tuple) else [value]
    annotation = model.model_fields[name].annotation
    takes_list = get_origin(annotation) in (tuple, list)
    if takes_list and not any(isinstance(item, list | tuple) for item in values):
        values = [values]  # A flat list is one value of this setting. A grid is a list of lists.
    if not values:
        raise UsageError(f"The {kind} {name!r} has an empty list of values.")
    none_is_text = annotation is str or "none" in get_args(annotation)
    if not none_is_text:
        values = [None if str(item).lower() in ("none", "null") else item for item in values]
    axes[name] = values
