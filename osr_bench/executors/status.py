"""Keep the state of a command's jobs in files that any terminal or machine can read."""

import os
import shutil
import socket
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
from osr_bench.executors.slurm_advice import explain_waits
from osr_bench.executors.slurm_queue import QueuedJob, slurm_queue
from osr_bench.planning.job import Job
from osr_bench.results.record import now

REPORT_INTERVAL = 1.0  # A running job posts its status this often, in seconds.
MAX_SILENCE = 300.0  # A command on another machine counts as gone after this many silent seconds.


class JobStatus(Frozen):
    """How far one job has come."""

    state: Literal["queued", "running", "done", "failed", "interrupted"]
    detail: str = ""  # The detail is the wait, the stage, the time taken or the error.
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

    def queued_jobs(self) -> dict[str, QueuedJob]:
        """Return the command's unfinished Slurm jobs, by their ids."""
        ids = self.roster.slurm_jobs.values()
        queue = slurm_queue() if ids else {}
        return {job_id: queue[job_id] for job_id in ids if job_id in queue}

    def is_alive(self) -> bool:
        """Return whether the command, or any of its Slurm jobs, is still at work."""
        return bool(self.queued_jobs()) or self._is_command_alive()

    def _is_command_alive(self) -> bool:
        roster = self.roster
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
        queue = self.queued_jobs()
        waits = explain_waits(queue)
        alive = bool(queue) or self._is_command_alive()

        def status_of(key: str) -> JobStatus:
            if key not in roster.todo:
                return JobStatus(state="done")
            status = self.read(key)
            if status and status.is_final:
                return status
            job_id = roster.slurm_jobs.get(key, "")
            if not alive or (roster.slurm_jobs and job_id not in queue):
                return JobStatus(state="interrupted")
            if job_id in waits:
                return JobStatus(state="queued", detail=str(waits[job_id]))
            return status or JobStatus(state="queued")

        return [(label, status_of(key)) for key, label in roster.labels.items()]

    def _write_roster(self, roster: _Roster) -> None:
        publish(self.folder / "roster.json", roster.model_dump_json())


def status_folders(results: Path) -> list[StatusFolder]:
    return [StatusFolder(path.parent) for path in sorted(results.glob(".status/*/roster.json"))]
