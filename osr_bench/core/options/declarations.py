"""Declare each option of `run`, `select` and `reproduce` once.

A field's name is its key in a matrix file and its argument in Python. Its `Flag` makes the option
of the command line. The class that holds the field says where its value goes:

- `RunOptions` reach each run's `Request`, and `DataOptions` reach its `DataRequest`. Records store
  both, and the command that repeats a run shows both.
- `WorkerOptions` reach the `Workspace` of the process that carries out a run.
- The other fields of `Experiment` and `Execution` are used while runs are planned and dispatched.
"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from osr_bench.core import settings
from osr_bench.core.options import class_lists
from osr_bench.core.options.flags import BACKBONE, DATA, HOW, OUTPUT, WHAT, WHERE, Flag
from osr_bench.core.options.slurm import Slurm
from osr_bench.core.options.values import MAX_SEED, Lowered, Names, Seeds, Shares, as_texts
from osr_bench.core.schema import Frozen
from osr_bench.core.user_code import held_objects


class DataOptions(Frozen):
    """The options that say how the data is read."""

    image_size: Annotated[
        int | None,
        Field(ge=4, le=1024),
        Flag(DATA, "Bring your own images to N×N pixels.", "N"),
    ] = None
    skip_unreadable: Annotated[bool, Flag(DATA, "Leave out images that cannot be read.")] = False
    class_seed: Annotated[
        int | None,
        Field(ge=0, le=MAX_SEED),
        Flag(DATA, "Draw the classes of --known-share by this seed, in every run.", "N"),
    ] = None
    shift: Annotated[
        tuple[str, ...],
        BeforeValidator(as_texts),
        Flag(
            DATA,
            "Known classes under other conditions: noise, blur, jpeg, contrast, dark, a "
            "benchmark's shifted sets, or ./PATH.",
            "LIST",
            repeatable=True,
        ),
    ] = ()
    full_spectrum: Annotated[
        bool, Flag(DATA, "Count the shifted sets among the known test samples.")
    ] = False


class RunOptions(Frozen):
    """The options that have one value for all the runs of an experiment, and that records store."""

    preset: Annotated[
        Literal["smoke", "fast", "strong", "paper"],
        Lowered,
        Flag(WHAT, "The training budget: smoke, fast (the default), strong or paper.", "NAME"),
    ] = "fast"
    backbone: Annotated[
        str | None,
        Flag(
            BACKBONE,
            "The classifier that post-hoc methods share: FILE.py:NAME, timm:NAME, "
            "torchvision:NAME, hf:REPOSITORY, method:NAME (the network that this method trains), "
            "given (the data holds its outputs), or one of the built-in convnet, airnet, plain, "
            "resnet18 and mlp.",
            "NAME",
        ),
    ] = None
    checkpoint: Annotated[
        str | None,
        Flag(BACKBONE, "Load these weights, and use them as they are.", "FILE", is_path=True),
    ] = None
    pretrained: Annotated[bool, Flag(BACKBONE, "Fine-tune the published weights.")] = False
    frozen: Annotated[bool, Flag(BACKBONE, "Keep the weights, and fit a linear probe.")] = False
    class_order: Annotated[
        tuple[str, ...],
        Flag(BACKBONE, "The class of each logit: names, a file, or alphabetical.", "LIST"),
    ] = ()
    zero_shot: Annotated[
        bool, Flag(BACKBONE, "Let a CLIP or SigLIP model classify by the names of the classes.")
    ] = False
    prompts: Annotated[
        tuple[str, ...],
        BeforeValidator(as_texts),
        Flag(
            BACKBONE,
            "A text for --zero-shot, with {} for a class's name. Several are averaged. "
            "[default: a photo of a {}.]",
            "TEXT",
            ("--prompt",),
            repeatable=True,
        ),
    ] = ()
    class_names: Annotated[
        tuple[str, ...],
        Flag(
            BACKBONE,
            "What prompts call the classes: the names of 0, 1 and so on, CLASS=NAME, or a file.",
            "LIST",
        ),
    ] = ()
    auxiliary: Annotated[
        str | None, Flag(DATA, "Outliers, for the methods that learn from some.", "NAME_OR_PATH")
    ] = None


class _Axes(Frozen):
    """The options whose lists of values make up the matrix of runs."""

    methods: Annotated[
        Names,
        Flag(WHAT, "Methods by name, or as FILE.py:Class.", "LIST", ("--method",), repeatable=True),
    ] = ()
    datasets: Annotated[
        Names,
        Flag(WHAT, "Data sets by name or by path.", "LIST", ("--dataset",), repeatable=True),
    ] = ()
    seeds: Annotated[
        Seeds,
        Field(min_length=1),
        Flag(WHAT, "Seeds, such as 3, 0-4 or 0,2.", "LIST", ("--seeds", "--seed")),
    ] = (0,)
    set: Annotated[
        dict[str, Any],
        Flag(
            WHAT,
            "Change a setting, as in aosr.beta=0.1 or backbone.epochs=20. Values with commas "
            "make a grid.",
            "NAME=VALUE",
            repeatable=True,
        ),
    ] = {}  # noqa: RUF012
    unknown: Annotated[
        tuple[str, ...],
        BeforeValidator(as_texts),
        Flag(
            DATA,
            "Unknown sets, classes to hold out, test-only, or ./PATH.",
            "LIST",
            repeatable=True,
        ),
    ] = ()
    known_share: Annotated[
        Shares,
        Flag(DATA, "Each seed draws this share of the classes as the known ones.", "LIST"),
    ] = ()


class Experiment(DataOptions, RunOptions, _Axes):
    """The options that say what is run. Each can change a key, a number or a table."""

    select: Annotated[
        Literal["oracle", "holdout", "outliers"] | None,
        Lowered,
        Flag(WHAT, "Pick a grid's best point by holdout, outliers or oracle.", "RULE"),
    ] = None
    float32: Annotated[bool, Flag(HOW, "Never train in bfloat16.")] = False

    # A user may pass paths and objects. A record, which holds `RunOptions` too, has only text.

    @field_validator("backbone", "auxiliary", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @field_validator("backbone", mode="before")
    @classmethod
    def _hold_object(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, str | Path) else held_objects.hold(value)

    @field_validator("checkpoint", mode="before")
    @classmethod
    def _absolute(cls, value: Any) -> Any:
        return str(Path(value).expanduser().absolute()) if isinstance(value, str | Path) else value

    @field_validator("class_order", "class_names", mode="before")
    @classmethod
    def _read_classes(cls, value: Any) -> Any:
        return class_lists.listed(value)


class WorkerOptions(Frozen):
    """The options that reach the process in which a run is carried out."""

    threads: Annotated[PositiveInt | None, Flag(WHERE, "CPU threads of each worker.", "N")] = None
    compile: Annotated[bool | None, Flag(HOW, "Use torch.compile. [default: if it pays]")] = None
    deterministic: Annotated[bool, Flag(HOW, "Make runs on CUDA repeatable too.")] = False
    fused: Annotated[
        bool, Flag(HOW, "Train with our CPU kernels, not torch's. [default: where faster]")
    ] = True
    force: Annotated[
        bool, Flag(OUTPUT, "Fit and evaluate finished runs again, on cached networks.")
    ] = False
    tensorboard: Annotated[
        Path | None,
        Flag(OUTPUT, "Write each epoch's loss and accuracy there.", "DIR", is_path=True),
    ] = None


class Execution(WorkerOptions):
    """The options that say where and how an experiment runs. No key depends on them."""

    results: Annotated[
        Path, Flag(OUTPUT, "The folder of records. [default: results/local]", "DIR", is_path=True)
    ] = settings.DEFAULT_RESULTS
    device: Annotated[
        Names,
        Field(min_length=1),
        Flag(WHERE, "auto, cpu, mps, cuda, or several devices, as in cuda:0,cuda:1.", "LIST"),
    ] = ("auto",)
    jobs: Annotated[
        int | None,
        Field(ge=1, le=1024),
        Flag(WHERE, "The number of worker processes. [default: one for each device]", "N"),
    ] = None
    executor: Annotated[
        Literal["local", "inline", "slurm"],
        Lowered,
        Flag(WHERE, "local, slurm, or inline (in this process, for debugging).", "NAME"),
    ] = "local"
    detach: Annotated[bool, Flag(WHERE, "Submit the jobs to Slurm, and return.")] = False
    offline: Annotated[bool, Flag(DATA, "Download nothing.")] = False
    slurm: Slurm = Slurm()  # this option is a table of the matrix file, and has no flag

    @field_validator("device")
    @classmethod
    def _devices(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", name.lower()) for name in names):
            raise ValueError("a device is auto, cpu, mps, cuda or cuda:N")
        return tuple(name.lower() for name in names)


NOT_FOR_SELECT = "seeds", "select", "detach"  # `select` runs its own folds, and waits for them
