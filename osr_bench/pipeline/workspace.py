"""Define the workspace, in a module of its own so that executors can import it without torch."""

from pathlib import Path

from osr_bench.core.options.declarations import WorkerOptions


class Workspace(WorkerOptions):
    """The folders, the device and the options that a process needs in order to carry out a job."""

    data: Path
    cache: Path
    results: Path
    device: str = "auto"
