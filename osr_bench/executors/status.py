"""The state of a matrix, in files that any terminal or machine can read."""

import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from osr_bench.core import progress
from osr_bench.core.files import publish
from osr_bench.core.schema import Frozen
from osr_bench.errors import OsrBenchError
from osr_bench.planning.job import Job
from osr_bench.results.record import now

BEAT = 1.0  # seconds between a running job's reports
SILENCE = 300.0  # after this long without a sign, a command on another machine counts as gone


class JobStatus(Frozen):
    state: Literal["queued", "running", "done", "failed", "interrupted"]
    detail: str = ""  # the stage, the time taken or the error
    share: float | None = None  # of the stage that is finished
    warnings: tuple[str, ...] = ()


class _Roster(BaseModel):
    started: str
    host: str
    pid: int
    labels: dict[str, str]  # by key
    todo: set[str]
    slurm_jobs: dict[str, str] = {}  # by key


class StatusFolder:
    """One command's folder under RESULTS/.status: a roster, and a file for each started job."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._final: dict[str, JobStatus] = {}

    @classmethod
    def create(cls, results: Path, jobs: Sequence[Job], todo: Sequence[Job]) -> "StatusFolder":
        for old in status_folders(results):
            with suppress(OSError, ValueError, OsrBenchError):
                if not old.is_alive():
                    shutil.rmtree(old.folder)
        statuses = cls(results / ".status" / uuid.uuid4().hex[:12])
        labels, waiting = {job.key: job.label for job in jobs}, {job.key for job in todo}
        statuses._write(
            _Roster(
                started=now(),
                host=socket.gethostname(),
                pid=os.getpid(),
                labels=labels,
                todo=waiting,
            )
        )
        return statuses

    @property
    def roster(self) -> _Roster:
        return _Roster.model_validate_json((self.folder / "roster.json").read_bytes())

    def note_slurm_jobs(self, ids: Mapping[str, str]) -> None:
        self._write(self.roster.model_copy(update={"slurm_jobs": dict(ids)}))

    def post(self, key: str, status: JobStatus) -> None:
        with suppress(OsrBenchError):  # a full disk must not hide the error that matters
            publish(self.folder / f"{key}.json", status.model_dump_json(), durable=False)

    def read(self, key: str) -> JobStatus | None:
        if key not in self._final:
            try:
                status = JobStatus.model_validate_json((self.folder / f"{key}.json").read_bytes())
            except (OSError, ValueError):
                return None
            if status.state not in ("done", "failed"):
                return status
            self._final[key] = status
        return self._final[key]

    @contextmanager
    def reporting(self, key: str) -> Iterator[None]:
        """Post the stage of the work in the block, once a second."""
        current, stop = progress.Stage("starting"), threading.Event()

        def listen(stage: progress.Stage) -> None:
            nonlocal current
            current = stage

        def beat() -> None:
            while True:
                share = current.done / current.total if current.total else None
                self.post(key, JobStatus(state="running", detail=str(current), share=share))
                if stop.wait(BEAT):
                    return

        thread, token = threading.Thread(target=beat, daemon=True), progress.listener.set(listen)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            progress.listener.reset(token)

    def is_alive(self) -> bool:
        roster = self.roster
        if roster.slurm_jobs and not slurm_queue().keys().isdisjoint(roster.slurm_jobs.values()):
            return True
        if roster.host != socket.gethostname() or os.name != "posix":
            return time.time() - self.folder.stat().st_mtime < SILENCE
        try:
            os.kill(roster.pid, 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
        return not all(self.read(key) and key in self._final for key in roster.todo)

    def snapshot(self) -> list[tuple[str, JobStatus]]:
        """Each run's label and state."""
        roster, alive = self.roster, self.is_alive()
        queue = slurm_queue() if roster.slurm_jobs else {}

        def state(key: str) -> JobStatus:
            status = self.read(key) if key in roster.todo else JobStatus(state="done")
            if status and status.state in ("done", "failed"):
                return status
            if not alive or (roster.slurm_jobs and roster.slurm_jobs.get(key) not in queue):
                return JobStatus(state="interrupted")
            waiting = queue.get(roster.slurm_jobs.get(key, "")) == "PENDING"
            return status if status and not waiting else JobStatus(state="queued")

        return [(label, state(key)) for key, label in roster.labels.items()]

    def _write(self, roster: _Roster) -> None:
        publish(self.folder / "roster.json", roster.model_dump_json())


def status_folders(results: Path) -> list[StatusFolder]:
    return [StatusFolder(path.parent) for path in sorted(results.glob(".status/*/roster.json"))]


def slurm_queue() -> dict[str, str]:
    """The state of each of the user's unfinished jobs. It needs no accounting database."""
    # Without --all, jobs in hidden partitions are not listed, and would count as dead.
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i %T"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        raise OsrBenchError(f"Cannot ask Slurm for its queue: {error}") from error
    return dict(line.split()[:2] for line in listing.stdout.splitlines())
