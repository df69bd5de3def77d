"""What a run is: as the user asked for it (`Request`), and resolved to content (`Spec`)."""

import json
import shlex
from typing import Any, Literal

from osr_bench.files import digest_of
from osr_bench.recipe import Recipe
from osr_bench.schema import Frozen


class DataRequest(Frozen):
    reference: str  # a registered name, `file.py:Class` or a path
    unknown_classes: tuple[str, ...] = ()  # held out of the user's own data
    image_size: int | None = None
    holdout: bool = False  # the stand-in problem for choosing settings
    split: int | None = None  # of a class-split protocol


class Request(Frozen):
    """It may hold paths, so it is no part of any key."""

    method: str
    data: DataRequest
    preset: Literal["smoke", "fast", "paper"]
    seed: int = 0
    params: dict[str, Any] = {}  # noqa: RUF012
    recipe: dict[str, Any] = {}  # noqa: RUF012
    backbone: str | None = None
    pretrained: bool = False
    checkpoint: str | None = None


class DataSpec(Frozen):
    name: str
    classes: tuple[str, ...]
    shape: tuple[int, ...]
    train: str
    test: str
    preprocessing: str
    features: tuple[str, ...] = ()
    holdout_of: str | None = None  # the identity of the data set that this stands in for
    split: int | None = None
    family: str | None = None  # shared by the splits of one protocol

    def identity(self) -> str:
        """Equal for the data of runs that may stand in one table."""
        return self.family or digest_of([self.train, self.test, self.classes, self.preprocessing])


class Spec(Frozen):
    """Everything that a run's numbers depend on, and no path, host or time."""

    method: str
    version: int
    code: str | None = None  # of a method in a loose file, which nobody gives versions
    params: dict[str, Any]
    dataset: DataSpec
    preset: Literal["smoke", "fast", "paper"]
    own_network: bool
    recipe: Recipe
    training_version: int
    seed: int

    def key(self) -> str:
        return digest_of(self.model_dump(mode="json"))

    def setting(self) -> str:
        """Equal for runs that differ in their seed and split alone: only they may be pooled."""
        rest = self.model_dump(mode="json", exclude={"seed", "dataset"})
        return digest_of([rest, self.dataset.name, self.dataset.identity()])


def show_value(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def changes(spec: Spec, request: Request) -> dict[str, str]:
    """How a run departs from its method's and preset's defaults."""
    owner = "recipe" if spec.own_network else "backbone"
    shown = {"backbone": request.backbone} if request.backbone else {}
    shown |= {name: show_value(value) for name, value in request.params.items()}
    return shown | {f"{owner}.{name}": show_value(value) for name, value in request.recipe.items()}


def method_label(spec: Spec, request: Request) -> str:
    listed = ", ".join(f"{name}={value}" for name, value in changes(spec, request).items())
    return f"{spec.method} ({listed})" if listed else spec.method


def run_label(spec: Spec, request: Request) -> str:
    return f"{method_label(spec, request)} on {spec.dataset.name}, seed {spec.seed}"


def command(spec: Spec, request: Request, unknown: tuple[str, ...] = ()) -> str:
    """The shell command that repeats a run."""
    words = ["osr-bench", "run", "--method", request.method, "--dataset", request.data.reference]
    options = {
        "--preset": request.preset,
        "--seeds": request.seed,
        "--unknown": ",".join(request.data.unknown_classes or unknown) or None,
        "--image-size": request.data.image_size,
        "--backbone": request.backbone,
        "--checkpoint": request.checkpoint,
    }
    for flag, value in options.items():
        words += [] if value is None else [flag, str(value)]
    words += ["--pretrained"] * request.pretrained
    for name, value in changes(spec, request).items():
        if name != "backbone":
            owner = "" if name.startswith("backbone.") else f"{spec.method}."
            words += ["--set", f"{owner}{name}={value}"]
    return shlex.join(words)
