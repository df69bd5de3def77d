"""Describe a run in text: by its label, and by the command that repeats it.

The request says which settings to show, and their values come from the hashed spec.
"""

import json
import re
import shlex
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from osr_bench.core.files import digest_of
from osr_bench.core.options.declarations import DataOptions, RunOptions
from osr_bench.core.options.flags import as_arguments, with_commas
from osr_bench.core.user_code import held_objects
from osr_bench.data.spec import OTHER_CLASSES
from osr_bench.recipe import SCORES, NamedParts
from osr_bench.results.spec import Request, Spec

_COMPACT_JSON = json.JSONEncoder(separators=(",", ":"))


def show_value(value: Any) -> str:
    """Return a setting's value as --set would take it."""
    if value is None:
        return "none"
    return value if isinstance(value, str) else _COMPACT_JSON.encode(value)


def changes(spec: Spec, request: Request) -> dict[str, str]:
    """Return the settings in which a run departs from its method's and its preset's defaults."""
    return {name: show_value(value) for name, value, changed in _settings(spec, request) if changed}


def all_settings(spec: Spec, request: Request) -> dict[str, str]:
    """Return the settings of `changes` in the same order, together with the unchanged ones."""
    return {name: show_value(value) for name, value, _ in _settings(spec, request)}


def is_of_method(setting: str, spec: Spec) -> bool:
    """Return whether a label's setting is the method's own, and not one of its backbone."""
    return setting in spec.params or setting.startswith("recipe.")


def _settings(spec: Spec, request: Request) -> Iterator[tuple[str, Any, bool]]:
    """Yield each setting's name in a label, its value, and whether the user changed it."""

    def of(
        prefix: str, values: Iterable[tuple[str, Any]], changed: Container[str]
    ) -> Iterator[tuple[str, Any, bool]]:
        return ((prefix + name, value, name in changed) for name, value in values)

    yield "backbone", spec.backbone_name, bool(request.backbone)
    flags = _shown_flags(spec, request)
    yield from of("", flags.items(), flags)
    if trainer := spec.trainer:
        yield from of(f"{trainer.method}.", trainer.params.items(), request.trainer_params)
        yield from of(f"{trainer.method}.recipe.", trainer.recipe, request.trainer_recipe)
        own = (item for item in trainer.backbone_recipe if item[0] not in NamedParts.model_fields)
        yield from of("backbone.", own, request.backbone_changes)
    yield from of("backbone.", spec.backbone_recipe or (), request.backbone_changes)
    yield from of("", spec.params.items(), request.params)
    # The trainer's settings have said how its network is trained, but not which layers are read.
    recipe = (item for item in spec.recipe if not trainer or item[0] in NamedParts.model_fields)
    yield from of("recipe." if spec.own_network else "backbone.", recipe, request.recipe)
    yield from of("", spec.retired.items(), spec.retired)


def _shown_flags(spec: Spec, request: Request) -> dict[str, Any]:
    """Return the settings that a label shows although they come from a flag, and not from --set."""
    flags: dict[str, Any] = {}
    if spec.first_recipe.frozen:
        flags["frozen"] = True
    for name in ("prompts", "class_names"):  # A label has room only for their digest.
        if getattr(request, name):
            flags[name] = digest_of(getattr(spec.recipe, name))[:6]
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
            owner = f"{spec.method}." if is_of_method(name, spec) else ""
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
