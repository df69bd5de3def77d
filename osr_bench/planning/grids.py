"""Expand `--set` values into the parameter sets of one method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from osr_bench.errors import UsageError, choose
from osr_bench.method import Method, NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.registry import Plugin

_OWN_OPTION = {"network": "--backbone", "pretrained": "--pretrained", "weights": "--checkpoint"}
_OWN_OPTION |= {"version": "--backbone", "code": "--backbone"}
_OWN_OPTION |= {"frozen": "--frozen", "class_order": "--class-order"}
_BACKBONE_ONLY = "crop", "stretch", "interpolation", "probe_first", "entry", "head", "layers"


@dataclass
class Grid:
    params: dict[str, list[Any]] = field(default_factory=dict)
    recipe: dict[str, list[Any]] = field(default_factory=dict)

    def size(self) -> int:
        return math.prod(map(len, [*self.params.values(), *self.recipe.values()]))

    def points(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        for params, recipe in product(
            product(*self.params.values()), product(*self.recipe.values())
        ):
            yield (
                dict(zip(self.params, params, strict=True)),
                dict(zip(self.recipe, recipe, strict=True)),
            )


def grids(assigned: Mapping[str, Any], methods: Sequence[Plugin[Method]]) -> dict[str, Grid]:
    """A grid for each method. Every setting must reach at least one of them."""
    by_name = {plugin.name: plugin for plugin in methods}
    result = {name: Grid() for name in by_name}
    post_hoc = [plugin.name for plugin in methods if not issubclass(plugin.cls, NetworkMethod)]
    for path, value in assigned.items():
        owner, _, name = path.partition(".")
        if not name:
            raise UsageError(f"Say whose setting {path!r} is, as in {methods[0].name}.{path}.")
        owner = choose("method in --set", owner, [*by_name, *(["backbone"] if post_hoc else [])])
        if owner == "backbone":
            for method in post_hoc:
                _add(result[method].recipe, Recipe, name, value, "backbone setting")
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
