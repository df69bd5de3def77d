"""What a process needs, beside a job, to carry it out. Importing it does not import torch."""

from pathlib import Path

from osr_bench.core.schema import Frozen


class Workspace(Frozen):
    data: Path
    cache: Path
    results: Path
    device: str = "auto"
    threads: int | None = None
    compile: bool | None = None
    deterministic: bool = False
    fused: bool = True
    force: bool = False
    tensorboard: Path | None = None
