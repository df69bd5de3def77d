"""Describe a run in text: by its label, and by the command that repeats it.

The request says which settings to show, and their values come from the hashed spec.
"""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from osr_bench.core.options.declarations import DataOptions, RunOptions
from osr_bench.core.options.flags import as_arguments, with_commas
from osr_bench.core.user_code import held_objects
from osr_bench.data.spec import OTHER_CLASSES
from osr_bench.recipe import SCORES
from osr_bench.results.spec import Request, Spec


def show_value(value: Any) -> str:
    """Return a setting's value as --set would take it."""
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def changes(spec: Spec, request: Request) -> dict[str, str]:
    """Return the settings in which a run departs from its method's and its preset's defaults."""
    shown: dict[str, Any] = {}
    if request.backbone:
        shown["backbone"] = spec.first_recipe.network
    shown |= _shown_flags(spec, request)
    if spec.backbone_recipe:
        for name, value in spec.backbone_recipe:
            if name in request.backbone_changes:
                shown[f"backbone.{name}"] = value
    shown |= {name: value for name, value in spec.params.items() if name in request.params}
    owner = "recipe" if spec.own_network else "backbone"
    shown |= {f"{owner}.{name}": value for name, value in spec.recipe if name in request.recipe}
    shown |= spec.retired
    return {name: show_value(value) for name, value in shown.items()}


def all_settings(spec: Spec, request: Request) -> dict[str, str]:
    """Return the settings of `changes` in the same order, together with the unchanged ones."""
    shown: dict[str, Any] = {"backbone": spec.first_recipe.network} | _shown_flags(spec, request)
    shown |= {f"backbone.{name}": value for name, value in spec.backbone_recipe or ()}
    shown |= spec.params
    owner = "recipe" if spec.own_network else "backbone"
    shown |= {f"{owner}.{name}": value for name, value in spec.recipe}
    return {name: show_value(value) for name, value in (shown | spec.retired).items()}


def _shown_flags(spec: Spec, request: Request) -> dict[str, Any]:
    """Return the settings that a label shows although they come from a flag, and not from --set."""
    flags: dict[str, Any] = {}
    if spec.first_recipe.frozen:
        flags["frozen"] = True
    # Images that are cut for a backbone share their table whatever their size, so labels show it.
    images_are_cut = request.data.fit or spec.dataset.fit
    if spec.dataset.family and images_are_cut and request.data.image_size:
        flags["image_size"] = request.data.image_size
    return flags


def without_folders(backbone: str) -> str:
    """Return the value of --backbone without any folders, which is how a recipe names it."""
    family_before_path = re.match(r"\w\w+:(?=[/~.]|\w:)", backbone)  # the "hf:" of "hf:./folder"
    is_python_file = re.search(r"\.py(:\w*)?$", backbone)
    if family_before_path or is_python_file:
        prefix = family_before_path[0] if family_before_path else ""
        return prefix + re.split(r"[/\\]", backbone)[-1].removeprefix("hf:")
    return held_objects.name_in(backbone) or backbone


def method_label(spec: Spec, request: Request) -> str:
    """Return the method's name with its changed settings, such as "aosr (beta=0.1)"."""
    return with_settings(spec.method, changes(spec, request))


def with_settings(name: str, settings: Mapping[str, str]) -> str:
    listed = ", ".join(f"{setting}={value}" for setting, value in settings.items())
    return f"{name} ({listed})" if listed else name


def run_label(spec: Spec, request: Request) -> str:
    return f"{method_label(spec, request)} on {spec.dataset.title}, seed {spec.seed}"


def command(spec: Spec, request: Request, unknown: tuple[str, ...] = ()) -> str:
    """Return the shell command that repeats a run. `unknown` names the run's columns."""
    if spec.recipe.network == SCORES:
        names = "--method", spec.method, "--dataset", spec.dataset.name, "--seed", str(spec.seed)
        direction = ["--higher-is-known"] if spec.params.get("higher_is_known") else []
        return shlex.join(["osr-bench", "evaluate", "FILE", *names, *direction])
    data = request.data.reference + request.data.suffix
    words = ["osr-bench", "run", "--method", request.method, "--dataset", data]
    words += ["--seeds", str(spec.seed)]
    if sets := _unknown_argument(request, unknown):
        words += ["--unknown", sets]
    if share := request.data.known_share:
        words += ["--known-share", f"{share:g}"]
    words += as_arguments(request.data, DataOptions) + as_arguments(request, RunOptions)
    not_settable = {"backbone", *_shown_flags(spec, request), *spec.retired}
    for name, value in changes(spec, request).items():
        if name not in not_settable:
            owner = "" if name.startswith("backbone.") else f"{spec.method}."
            words += ["--set", f"{owner}{name}={value}"]
    return shlex.join(words)


def _unknown_argument(request: Request, columns: tuple[str, ...]) -> str:
    """Return the value of --unknown that gives a run's columns again, or an empty string."""
    names = (*request.data.unknown_classes, *request.data.unknown_paths)
    if not names and not request.data.holdout:  # Held-out data makes its own unknown set.
        names = columns
    if request.data.known_share:
        names = tuple(name for name in names if name != OTHER_CLASSES)
    return with_commas(names)
