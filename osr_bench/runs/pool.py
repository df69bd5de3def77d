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

from osr_bench.runs import cache, slots
from osr_bench.runs.job import Job, Place, Report
from osr_bench.runs.status import Board
from osr_bench.runs.view import View
from osr_bench.runs.worker import fail


class _Worker:
    """It ends by itself when its input closes, so it cannot outlive a parent that is killed."""

    def __init__(self, place: Place, replies: "queue.SimpleQueue[tuple[_Worker, str]]") -> None:
        self.place = place
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", "-m", "osr_bench.runs.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=slots.environment(place),
            start_new_session=True,  # Ctrl-C reaches the parent alone
        )

        def listen() -> None:
            assert self.process.stdout
            with self.process.stdout as lines:
                for line in lines:
                    replies.put((self, line))
            replies.put((self, ""))

        threading.Thread(target=listen, daemon=True).start()

    def send(self, job: Job, board: Board) -> None:
        order = [job.model_dump(mode="json"), self.place.model_dump(mode="json"), str(board.folder)]
        with suppress(BrokenPipeError):  # its death is reported by `listen`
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


def run(jobs: Sequence[Job], places: Sequence[Place], board: Board, view: View) -> None:
    waiting: dict[str, deque[Job]] = {}
    for job in jobs:
        waiting.setdefault(job.network_key, deque()).append(job)
    replies: queue.SimpleQueue[tuple[_Worker, str]] = queue.SimpleQueue()
    vacant, idle = list(reversed(places)), list[_Worker]()
    busy: dict[_Worker, Job] = {}
    try:
        while waiting or busy:
            while (idle or vacant) and (ready := _take(waiting, busy, places[0])):
                worker = idle.pop() if idle else _Worker(vacant.pop(), replies)
                busy[worker] = ready
                view.start(ready)
                worker.send(ready, board)
            try:
                worker, line = replies.get(timeout=0.5)
            except queue.Empty:
                continue
            report = Report.model_validate_json(line) if line else None
            if worker in busy:
                job = busy.pop(worker)
                view.finish(job, report or fail(job, worker.place, board, _death(worker), ""))
            elif worker in idle:
                idle.remove(worker)
            else:
                continue  # the last word of a worker that we stopped
            # After a failure the process may be unusable: a CUDA error lasts until it ends.
            if report and (
                report.state == "done" or not worker.place.device.startswith(("cuda", "auto"))
            ):
                idle.append(worker)
            else:
                worker.stop()
                vacant.append(worker.place)
    finally:
        for worker in [*idle, *busy]:
            worker.stop()


def _take(waiting: dict[str, deque[Job]], busy: dict[_Worker, Job], place: Place) -> Job | None:
    """The next job whose network no other worker is still training."""
    in_hand = {job.network_key for job in busy.values()}
    for key, jobs in waiting.items():
        if key not in in_hand or (
            not place.force and cache.weights_path(place.cache, key).exists()
        ):
            job = jobs.popleft()
            if not jobs:
                del waiting[key]
            return job
    return None


def _death(worker: _Worker) -> str:
    with suppress(subprocess.TimeoutExpired):
        worker.process.wait(5)
    code = worker.stop()
    if code >= 0:
        return f"The worker process exited with status {code}."
    hint = " The machine may have run out of memory." if code == -9 else ""
    return f"The worker process was killed by {signal.Signals(-code).name}.{hint}"
