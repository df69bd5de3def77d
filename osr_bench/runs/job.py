"""One run, with all that a process on another machine needs in order to carry it out."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.runs.record import Failure, Record
from osr_bench.runs.spec import Request, Spec, run_label
from osr_bench.schema import Frozen


class Place(Frozen):
    """Where and how the jobs of one command run."""

    data: Path
    cache: Path
    results: Path
    device: str = "auto"
    threads: int | None = None
    compile: bool | None = None
    deterministic: bool = False
    force: bool = False


class Job(Frozen):
    key: str
    network_key: str
    request: Request
    spec: Spec
    backbone: Recipe
    weights: Path | None
    source_hash: str
    columns: tuple[str, ...]
    unknown: dict[str, str]  # digests of the columns that can be had
    missing: dict[str, str]  # why the others cannot
    record_path: Path

    @property
    def label(self) -> str:
        return run_label(self.spec, self.request)

    def task(self, device: str) -> Task:
        return task_of(self.spec, self.backbone, device)

    def is_done(self, record: Record) -> bool:
        fresh = all(
            n in record.cells and record.cells[n].digest == d for n, d in self.unknown.items()
        )
        return fresh and set(self.missing) <= set(record.columns)

    def failure(self, error: str, traceback: str) -> Failure:
        return Failure(
            key=self.key,
            spec=self.spec,
            request=self.request,
            created=now(),
            columns=self.columns,
            error=error,
            traceback=traceback,
        )


class Report(Frozen):
    """How a job stands."""

    state: Literal["queued", "running", "done", "failed", "interrupted"]
    detail: str = ""  # the stage, the time taken or the error
    share: float | None = None  # of the stage that is finished
    warnings: tuple[str, ...] = ()


def task_of(spec: Spec, backbone: Recipe, device: str) -> Task:
    data = spec.dataset
    return Task(len(data.classes), data.shape, spec.preset, backbone, spec.seed, device)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
