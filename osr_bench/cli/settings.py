"""The options of the commands that train."""

from pathlib import Path
from typing import Annotated

from typer import Option

Names = list[str] | None
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML matrix; options override it.")]
Seeds = Annotated[str | None, Option("--seeds", "--seed", metavar="LIST", help="As 3, 0-4 or 0,2.")]
Preset = Annotated[
    str | None, Option(metavar="NAME", help="smoke, fast (the default), strong or paper.")
]
Results = Annotated[
    Path | None, Option(metavar="DIR", help="For records. [default: results/local]")
]
Device = Annotated[
    str | None, Option(metavar="LIST", help="auto, cpu, mps, cuda, or several: cuda:0,cuda:1.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Worker processes. [default: one a device]")]
Executor = Annotated[
    str | None, Option(metavar="NAME", help="local, slurm, or inline: in this process, to debug.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Show what is done, cached and still to do.")]
Detach = Annotated[bool, Option("--detach", help="Submit to Slurm and return.")]
Set = Annotated[
    Names,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="As aosr.beta=0.1 or backbone.epochs=20. Values with commas make a grid.",
    ),
]
ImageSize = Annotated[int | None, Option(metavar="N", help="Side of your own images.")]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Leave out images that cannot be read.")
]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="FILE.py:NAME, timm:NAME, torchvision:NAME, hf:REPOSITORY, given (the data holds "
        "its outputs), or a built-in one: convnet, airnet, plain, resnet18, mlp.",
    ),
]
Pretrained = Annotated[bool, Option("--pretrained", help="Fine-tune its published weights.")]
Frozen = Annotated[bool, Option("--frozen", help="Keep its weights, and fit a linear probe.")]
Checkpoint = Annotated[
    Path | None, Option(metavar="FILE", help="Its weights, which are used as they are.")
]
Float32 = Annotated[bool, Option("--float32", help="Never compute in bfloat16.")]
Auxiliary = Annotated[
    str | None,
    Option(metavar="NAME_OR_PATH", help="Outliers, for the methods that learn from some."),
]
Threads = Annotated[int | None, Option(metavar="N", help="CPU threads of each worker.")]
