"""Runs' names. The request says which settings to show; their values come from the hashed spec."""

import json
import shlex
from typing import Any

from osr_bench.results.spec import Request, Spec


def show_value(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def changes(spec: Spec, request: Request) -> dict[str, str]:
    """How a run departs from its method's and preset's defaults."""
    owner = "recipe" if spec.own_network else "backbone"
    shown: dict[str, Any] = {"backbone": spec.recipe.network} if request.backbone else {}
    shown |= {name: value for name, value in spec.params.items() if name in request.params}
    shown |= {f"{owner}.{name}": value for name, value in spec.recipe if name in request.recipe}
    return {name: show_value(value) for name, value in shown.items()}


def method_label(spec: Spec, request: Request) -> str:
    listed = ", ".join(f"{name}={value}" for name, value in changes(spec, request).items())
    return f"{spec.method} ({listed})" if listed else spec.method


def run_label(spec: Spec, request: Request) -> str:
    return f"{method_label(spec, request)} on {spec.dataset.name}, seed {spec.seed}"


def command(spec: Spec, request: Request, unknown: tuple[str, ...] = ()) -> str:
    """The shell command that repeats a run."""
    words = ["osr-bench", "run", "--method", request.method, "--dataset", request.data.reference]
    changed = changes(spec, request)
    options = {
        "--preset": spec.preset,
        "--seeds": spec.seed,
        "--unknown": ",".join(request.data.unknown_classes or unknown) or None,
        "--image-size": request.data.image_size,
        "--backbone": changed.pop("backbone") if request.backbone else None,
        "--checkpoint": request.checkpoint,
    }
    for flag, value in options.items():
        words += [] if value is None else [flag, str(value)]
    words += ["--pretrained"] * request.pretrained
    for name, value in changed.items():
        owner = "" if name.startswith("backbone.") else f"{spec.method}."
        words += ["--set", f"{owner}{name}={value}"]
    return shlex.join(words)
