"""Run jobs in worker processes on this machine. A worker that dies fails only its own job."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from osr_bench.executors import slots
from osr_bench.executors.attempt import fail
from osr_bench.executors.status import JobStatus, StatusFolder
from osr_bench.executors.view import LiveView
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job
from osr_bench.storage import cache


class _Worker:
    """A process that runs `worker.py`, as its parent sees it.

    Each line that the process answers goes into `replies`, and an empty line follows its death. The
    process ends by itself when its input closes, so it cannot outlive a parent that is killed.
    """

    def __init__(
        self, workspace: Workspace, replies: "queue.SimpleQueue[tuple[_Worker, str]]"
    ) -> None:
        self.workspace = workspace
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", "-m", "osr_bench.executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=slots.environment(workspace),
            start_new_session=True,  # Ctrl-C reaches the parent alone.
        )

        def forward_replies() -> None:
            assert self.process.stdout
            with self.process.stdout as lines:
                for line in lines:
                    if line.endswith("\n"):
                        replies.put((self, line))

        def report_death() -> None:
            # The end of the output is no sign of death, because forked children hold the pipe open.
            self.process.wait()
            replies.put((self, ""))

        for target in (forward_replies, report_death):
            threading.Thread(target=target, daemon=True).start()

    def send(self, job: Job, statuses: StatusFolder) -> None:
        order = [
            job.model_dump(mode="json"),
            self.workspace.model_dump(mode="json"),
            str(statuses.folder),
        ]
        with suppress(BrokenPipeError):  # `report_death` tells the parent.
            print(json.dumps(order), file=self.process.stdin, flush=True)

    def stop(self) -> int:
        """Kill the process with its children, and return its exit status."""
        with suppress(ProcessLookupError, PermissionError):
            if os.name == "posix":
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
        with suppress(OSError):
            assert self.process.stdin
            self.process.stdin.close()
        return self.process.wait()


def run(
    jobs: Sequence[Job], workspaces: Sequence[Workspace], statuses: StatusFolder, view: LiveView
) -> None:
    """Run the jobs, with at most one worker for each workspace."""
    waiting: dict[str, deque[Job]] = {}  # Jobs wait under the key of the network that they need.
    for job in jobs:
        waiting.setdefault(job.first_key, deque()).append(job)
    replies: queue.SimpleQueue[tuple[_Worker, str]] = queue.SimpleQueue()
    free_workspaces = list(reversed(workspaces))
    idle: list[_Worker] = []
    busy: dict[_Worker, Job] = {}
    try:
        while waiting or busy:
            while idle or free_workspaces:
                ready = _pop_ready_job(waiting, busy, workspaces[0])
                if ready is None:
                    break
                worker = idle.pop() if idle else _Worker(free_workspaces.pop(), replies)
                busy[worker] = ready
                view.start(ready)
                worker.send(ready, statuses)
            try:
                worker, line = replies.get(timeout=0.5)
            except queue.Empty:
                continue
            status = JobStatus.model_validate_json(line) if line else None
            if worker in busy:
                job = busy.pop(worker)
                if status is None:
                    error = _cause_of_death(worker)
                    view.finish(job, fail(job, worker.workspace, statuses, error, trace=""))
                else:
                    view.finish(job, status)
            elif worker in idle:
                idle.remove(worker)
            else:
                continue  # This worker was stopped earlier, and only now reports its death.
            if _is_reusable(worker, status):
                idle.append(worker)
            else:
                worker.stop()
                free_workspaces.append(worker.workspace)
    finally:
        for worker in [*idle, *busy]:
            worker.stop()


def _pop_ready_job(
    waiting: dict[str, deque[Job]], busy: dict[_Worker, Job], workspace: Workspace
) -> Job | None:
    """Remove and return the next job whose network no other worker is still training."""
    keys_in_use = {job.first_key for job in busy.values()}
    for key, jobs in waiting.items():
        if key not in keys_in_use or cache.weights_manifest(workspace.cache, key).exists():
            job = jobs.popleft()
            if not jobs:
                del waiting[key]
            return job
    return None


def _is_reusable(worker: _Worker, status: JobStatus | None) -> bool:
    """Return whether a worker can take another job. A dead worker has no status.

    A failure on a GPU may leave the process unusable, because a CUDA error lasts until it ends.
    """
    if status is None:
        return False
    may_use_cuda = worker.workspace.device.startswith(("cuda", "auto"))
    return status.state == "done" or not may_use_cuda


def _cause_of_death(worker: _Worker) -> str:
    code = worker.stop()
    if code >= 0:
        return f"The worker process exited with status {code}."
    hint = " The machine may have run out of memory." if code == -9 else ""
    return f"The worker process was killed by {signal.Signals(-code).name}.{hint}"
