"""Run jobs and contain their failures. As a program: take jobs from a parent, a line each."""

import json
import os
import queue
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from osr_bench import progress
from osr_bench.errors import OsrBenchError
from osr_bench.runs.job import Job, Place, Report
from osr_bench.runs.results import ResultsFolder
from osr_bench.runs.status import Board


def attempt(job: Job, place: Place, board: Board) -> Report:
    started = time.monotonic()
    try:
        with board.reporting(job.key):
            from osr_bench.runs.execution import execute

            warnings = execute(job, place)
    except Exception as error:
        kind = "" if isinstance(error, OsrBenchError) else f"{type(error).__name__}: "
        return fail(job, place, board, f"{kind}{error}", traceback.format_exc())
    took = progress.duration(time.monotonic() - started)
    board.post(job.key, report := Report(state="done", detail=took, warnings=warnings))
    return report


def fail(job: Job, place: Place, board: Board, error: str, trace: str) -> Report:
    folder = ResultsFolder(place.results)
    detail = error
    with suppress(OsrBenchError):
        folder.write(job.failure(error, trace))
        detail += f"\n  The details are in {folder.path(job.spec, failed=True)}"
    board.post(job.key, report := Report(state="failed", detail=detail))
    return report


def main() -> None:
    # The pipes move to other descriptors, so that a method's `print` cannot garble them.
    orders, replies = (
        os.fdopen(os.dup(0), encoding="utf-8"),
        os.fdopen(os.dup(1), "w", encoding="utf-8"),
    )
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in orders:
            lines.put(line)
        # The parent is finished or dead. Take any helper processes along.
        if os.name == "posix" and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        job, place, folder = json.loads(lines.get())
        report = attempt(Job.model_validate(job), Place.model_validate(place), Board(Path(folder)))
        print(report.model_dump_json(), file=replies, flush=True)


if __name__ == "__main__":
    main()
