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
    """It ends by itself when its input closes, so it cannot outlive a parent that is killed."""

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
            start_new_session=True,  # Ctrl-C reaches the parent alone
        )

        def listen() -> None:
            assert self.process.stdout
            with self.process.stdout as lines:
                for line in lines:
                    if line.endswith("\n"):
                        replies.put((self, line))

        def watch() -> None:
            # Not the end of its output: children that it forked hold that open after it dies.
            self.process.wait()
            replies.put((self, ""))

        for target in (listen, watch):
            threading.Thread(target=target, daemon=True).start()

    def send(self, job: Job, statuses: StatusFolder) -> None:
        order = [
            job.model_dump(mode="json"),
            self.workspace.model_dump(mode="json"),
            str(statuses.folder),
        ]
        with suppress(BrokenPipeError):  # its death is reported by `watch`
            print(json.dumps(order), file=self.process.stdin, flush=True)

    def stop(self) -> int:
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
    waiting: dict[str, deque[Job]] = {}
    for job in jobs:
        waiting.setdefault(job.first_key, deque()).append(job)
    replies: queue.SimpleQueue[tuple[_Worker, str]] = queue.SimpleQueue()
    vacant, idle = list(reversed(workspaces)), list[_Worker]()
    busy: dict[_Worker, Job] = {}
    try:
        while waiting or busy:
            while (idle or vacant) and (ready := _take(waiting, busy, workspaces[0])):
                worker = idle.pop() if idle else _Worker(vacant.pop(), replies)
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
                view.finish(
                    job, status or fail(job, worker.workspace, statuses, _death(worker), "")
                )
            elif worker in idle:
                idle.remove(worker)
            else:
                continue  # the last word of a worker that we stopped
            # After a failure the process may be unusable: a CUDA error lasts until it ends.
            if status and (
                status.state == "done" or not worker.workspace.device.startswith(("cuda", "auto"))
            ):
                idle.append(worker)
            else:
                worker.stop()
                vacant.append(worker.workspace)
    finally:
        for worker in [*idle, *busy]:
            worker.stop()


def _take(
    waiting: dict[str, deque[Job]], busy: dict[_Worker, Job], workspace: Workspace
) -> Job | None:
    """The next job whose network no other worker is still training."""
    in_hand = {job.first_key for job in busy.values()}
    for key, jobs in waiting.items():
        if key not in in_hand or cache.weights_manifest(workspace.cache, key).exists():
            job = jobs.popleft()
            if not jobs:
                del waiting[key]
            return job
    return None


def _death(worker: _Worker) -> str:
    code = worker.stop()
    if code >= 0:
        return f"The worker process exited with status {code}."
    hint = " The machine may have run out of memory." if code == -9 else ""
    return f"The worker process was killed by {signal.Signals(-code).name}.{hint}"
