"""What a process needs, beside a job, to carry it out. Importing it does not import torch."""

from pathlib import Path

from osr_bench.core.options.declarations import WorkerOptions


class Workspace(WorkerOptions):
    data: Path
    cache: Path
    results: Path
    device: str = "auto"
