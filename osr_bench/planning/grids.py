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

_OWN_OPTION = {"network": "--backbone", "pretrained": "--pretrained", "weights": "--checkpoint"}
_OWN_OPTION |= {"version": "--backbone", "code": "--backbone"}
_OWN_OPTION |= {"frozen": "--frozen", "class_order": "--class-order"}
_BACKBONE_ONLY = fields_of(Scaling, NamedParts) | {"probe_first"}


@dataclass
class Grid:
    params: dict[str, list[Any]] = field(default_factory=dict)
    recipe: dict[str, list[Any]] = field(default_factory=dict)
    backbone_changes: dict[str, list[Any]] = field(default_factory=dict)  # under its own network

    def size(self) -> int:
        return math.prod(len(values) for axes in vars(self).values() for values in axes.values())

    def points(self) -> Iterator[dict[str, dict[str, Any]]]:
        """Each has the fields of a `Request` that this class has too."""
        choices = (
            [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
            for axes in vars(self).values()
        )
        return (dict(zip(vars(self), point, strict=True)) for point in product(*choices))


def uses_backbone(cls: type[Method]) -> bool:
    return not issubclass(cls, NetworkMethod) or cls.starts_from_backbone


def grids(assigned: Mapping[str, Any], methods: Sequence[Plugin[Method]]) -> dict[str, Grid]:
    """A grid for each method. Every setting must reach at least one of them."""
    by_name = {plugin.name: plugin for plugin in methods}
    result = {name: Grid() for name in by_name}
    post_hoc = [plugin.name for plugin in methods if not issubclass(plugin.cls, NetworkMethod)]
    users = [plugin.name for plugin in methods if uses_backbone(plugin.cls)]
    for path, value in assigned.items():
        owner, _, name = path.partition(".")
        if not name:
            raise UsageError(f"Say whose setting {path!r} is, as in {methods[0].name}.{path}.")
        owner = choose("method in --set", owner, [*by_name, *(["backbone"] if users else [])])
        if owner == "backbone":
            for method in users:
                grid = result[method]
                axes = grid.recipe if method in post_hoc else grid.backbone_changes
                _add(axes, Recipe, name, value, "backbone setting")
        elif name.lower().startswith("recipe."):
            if owner in post_hoc:
                raise UsageError(f"{owner} uses the shared backbone: set backbone.{name[7:]}.")
            _add(result[owner].recipe, Recipe, name[7:], value, "recipe setting")
        else:
            _add(
                result[owner].params,
                by_name[owner].cls.Params,
                name,
                value,
                f"parameter of {owner}",
            )
    return result


def _add(
    axes: dict[str, list[Any]], model: type[BaseModel], name: str, value: Any, kind: str
) -> None:
    name = choose(kind, name.replace("-", "_"), model.model_fields)
    if model is Recipe and name in _OWN_OPTION:
        raise UsageError(f"Choose the backbone's {name} with {_OWN_OPTION[name]}.")
    if kind == "recipe setting" and name in _BACKBONE_ONLY:
        raise UsageError(f"{name} is a setting of the shared backbone alone.")
    values = list(value) if isinstance(value, list | tuple) else [value]
    annotation = model.model_fields[name].annotation
    if get_origin(annotation) in (tuple, list) and not any(
        isinstance(v, list | tuple) for v in values
    ):
        values = [values]  # one value of a list-valued setting; a grid of those is a list of lists
    if not values:
        raise UsageError(f"The {kind} {name!r} has an empty list of values.")
    text = annotation is str or "none" in get_args(annotation)
    axes[name] = [None if not text and str(v).lower() in ("none", "null") else v for v in values]
