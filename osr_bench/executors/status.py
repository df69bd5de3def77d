"""Keep the state of a command's jobs in files that any terminal or machine can read."""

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

REPORT_INTERVAL = 1.0  # A running job posts its status this often, in seconds.
MAX_SILENCE = 300.0  # A command on another machine counts as gone after this many silent seconds.


class JobStatus(Frozen):
    """How far one job has come."""

    state: Literal["queued", "running", "done", "failed", "interrupted"]
    detail: str = ""  # The detail is the stage, the time taken or the error.
    share: float | None = None  # This share of the stage is finished.
    warnings: tuple[str, ...] = ()

    @property
    def is_final(self) -> bool:
        return self.state in ("done", "failed")


class _Roster(BaseModel):
    """A command's process, and its jobs by their keys."""

    started: str
    host: str
    pid: int
    labels: dict[str, str]
    todo: set[str]  # These jobs had no record when the command started.
    slurm_jobs: dict[str, str] = {}  # The values are Slurm's ids.


class StatusFolder:
    """One command's folder under RESULTS/.status, with a roster and a file per started job."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._final_statuses: dict[str, JobStatus] = {}

    @classmethod
    def create(cls, results: Path, jobs: Sequence[Job], todo: Sequence[Job]) -> "StatusFolder":
        """Make the folder of a new command, and remove the folders of commands that have ended."""
        for old in status_folders(results):
            with suppress(OSError, ValueError, OsrBenchError):
                if not old.is_alive():
                    shutil.rmtree(old.folder)
        statuses = cls(results / ".status" / uuid.uuid4().hex[:12])
        roster = _Roster(
            started=now(),
            host=socket.gethostname(),
            pid=os.getpid(),
            labels={job.key: job.label for job in jobs},
            todo={job.key for job in todo},
        )
        statuses._write_roster(roster)
        return statuses

    @property
    def roster(self) -> _Roster:
        return _Roster.model_validate_json((self.folder / "roster.json").read_bytes())

    def note_slurm_jobs(self, ids: Mapping[str, str]) -> None:
        self._write_roster(self.roster.model_copy(update={"slurm_jobs": dict(ids)}))

    def post(self, key: str, status: JobStatus) -> None:
        with suppress(OsrBenchError):  # A full disk must not hide the error that matters.
            publish(self.folder / f"{key}.json", status.model_dump_json(), durable=False)

    def read(self, key: str) -> JobStatus | None:
        """Return a job's status, or None if it has posted none. A final status is read once."""
        if key in self._final_statuses:
            return self._final_statuses[key]
        try:
            status = JobStatus.model_validate_json((self.folder / f"{key}.json").read_bytes())
        except (OSError, ValueError):
            return None
        if status.is_final:
            self._final_statuses[key] = status
        return status

    @contextmanager
    def reporting(self, key: str) -> Iterator[None]:
        """Post the stage of the work in the block, once a second."""
        current = progress.Stage("starting")
        stop = threading.Event()

        def listen(stage: progress.Stage) -> None:
            nonlocal current
            current = stage

        def keep_posting() -> None:
            while True:
                share = current.done / current.total if current.total else None
                self.post(key, JobStatus(state="running", detail=str(current), share=share))
                if stop.wait(REPORT_INTERVAL):
                    return

        thread = threading.Thread(target=keep_posting, daemon=True)
        token = progress.listener.set(listen)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            progress.listener.reset(token)

    def is_alive(self) -> bool:
        """Return whether the command, or any of its Slurm jobs, is still at work."""
        roster = self.roster
        if roster.slurm_jobs and not slurm_queue().keys().isdisjoint(roster.slurm_jobs.values()):
            return True
        if roster.host != socket.gethostname() or os.name != "posix":
            return time.time() - self.folder.stat().st_mtime < MAX_SILENCE
        try:
            os.kill(roster.pid, 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
        statuses = (self.read(key) for key in roster.todo)
        return not all(status and status.is_final for status in statuses)

    def snapshot(self) -> list[tuple[str, JobStatus]]:
        """Return each run's label and status. An unfinished job that is gone is interrupted."""
        roster = self.roster
        alive = self.is_alive()
        queue = slurm_queue() if roster.slurm_jobs else {}

        def status_of(key: str) -> JobStatus:
            if key not in roster.todo:
                return JobStatus(state="done")
            status = self.read(key)
            if status and status.is_final:
                return status
            slurm_state = queue.get(roster.slurm_jobs.get(key, ""))
            if not alive or (roster.slurm_jobs and slurm_state is None):
                return JobStatus(state="interrupted")
            if status is None or slurm_state == "PENDING":
                return JobStatus(state="queued")
            return status

        return [(label, status_of(key)) for key, label in roster.labels.items()]

    def _write_roster(self, roster: _Roster) -> None:
        publish(self.folder / "roster.json", roster.model_dump_json())


def status_folders(results: Path) -> list[StatusFolder]:
    return [StatusFolder(path.parent) for path in sorted(results.glob(".status/*/roster.json"))]


def slurm_queue() -> dict[str, str]:
    """Return the state of each of the user's unfinished Slurm jobs, by the job's id.

    The states come from `squeue`, which needs no accounting database.
    """
    # Without --all, jobs in hidden partitions are not listed, and would count as dead.
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i %T"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        raise OsrBenchError(f"Cannot ask Slurm for its queue: {error}") from error
    return dict(line.split()[:2] for line in listing.stdout.splitlines())
