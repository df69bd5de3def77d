"""Runs' names. The request says which settings to show; their values come from the hashed spec."""

import json
import re
import shlex
from typing import Any

from osr_bench.core.options.declarations import DataOptions, RunOptions
from osr_bench.core.options.flags import as_arguments
from osr_bench.core.user_code import held_objects
from osr_bench.recipe import SCORES
from osr_bench.results.spec import Request, Spec


def show_value(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def changes(spec: Spec, request: Request) -> dict[str, str]:
    """How a run departs from its method's and preset's defaults."""
    owner = "recipe" if spec.own_network else "backbone"
    shown: dict[str, Any] = {"backbone": spec.first_recipe.network} if request.backbone else {}
    shown |= _flags(spec, request)
    shown |= {
        f"backbone.{k}": v for k, v in spec.backbone_recipe or () if k in request.backbone_changes
    }
    shown |= {name: value for name, value in spec.params.items() if name in request.params}
    shown |= {f"{owner}.{name}": value for name, value in spec.recipe if name in request.recipe}
    return {name: show_value(value) for name, value in (shown | spec.retired).items()}


def _flags(spec: Spec, request: Request) -> dict[str, Any]:
    """Images that are cut for a backbone share their table whatever their size, so it is shown."""
    cut = spec.dataset.family and (request.data.fit or spec.dataset.fit)
    size = request.data.image_size if cut else None
    return {k: v for k, v in {"frozen": spec.first_recipe.frozen, "image_size": size}.items() if v}


def without_folders(backbone: str) -> str:
    """What `--backbone` was given, as a recipe names it."""
    family = re.match(r"\w\w+:(?=[/~.]|\w:)", backbone)
    if family or re.search(r"\.py(:\w*)?$", backbone):
        return (family[0] if family else "") + re.split(r"[/\\]", backbone)[-1].removeprefix("hf:")
    return held_objects.name_in(backbone) or backbone


def method_label(spec: Spec, request: Request) -> str:
    listed = ", ".join(f"{name}={value}" for name, value in changes(spec, request).items())
    return f"{spec.method} ({listed})" if listed else spec.method


def run_label(spec: Spec, request: Request) -> str:
    return f"{method_label(spec, request)} on {spec.dataset.name}, seed {spec.seed}"


def command(spec: Spec, request: Request, unknown: tuple[str, ...] = ()) -> str:
    """The shell command that repeats a run."""
    if spec.recipe.network == SCORES:
        names = "--method", spec.method, "--dataset", spec.dataset.name, "--seed", str(spec.seed)
        direction = ["--higher-is-known"] if spec.params.get("higher_is_known") else []
        return shlex.join(["osr-bench", "evaluate", "FILE", *names, *direction])
    data = request.data.reference + request.data.suffix
    words = ["osr-bench", "run", "--method", request.method, "--dataset", data]
    words += ["--seeds", str(spec.seed)]
    if sets := _unknown(request, () if request.data.holdout else unknown):
        words += ["--unknown", sets]
    words += as_arguments(request.data, DataOptions) + as_arguments(request, RunOptions)
    not_settable = {"backbone", *_flags(spec, request), *spec.retired}
    for name, value in changes(spec, request).items():
        if name not in not_settable:
            owner = "" if name.startswith("backbone.") else f"{spec.method}."
            words += ["--set", f"{owner}{name}={value}"]
    return shlex.join(words)


def _unknown(request: Request, columns: tuple[str, ...]) -> str:
    names = (*request.data.unknown_classes, *request.data.unknown_paths) or columns
    quoted = ('"{}"'.format(n.replace('"', '""')) if re.search('[,"]', n) else n for n in names)
    return ",".join(quoted)
