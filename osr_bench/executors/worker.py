"""Run a worker process, which reads a job from each line of its input and answers with a status."""

import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path

from osr_bench.executors.attempt import attempt
from osr_bench.executors.status import StatusFolder
from osr_bench.pipeline.workspace import Workspace
from osr_bench.planning.job import Job


def main() -> None:
    # The pipes move to other descriptors, so that a method's `print` cannot garble them.
    orders = os.fdopen(os.dup(0), encoding="utf-8")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read_orders() -> None:
        for line in orders:
            lines.put(line)
        # The parent is finished or dead. End the processes that a method started, too.
        if os.name == "posix" and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    threading.Thread(target=read_orders, daemon=True).start()
    while True:
        job, workspace, status_folder = json.loads(lines.get())
        statuses = StatusFolder(Path(status_folder))
        status = attempt(Job.model_validate(job), Workspace.model_validate(workspace), statuses)
        print(status.model_dump_json(), file=replies, flush=True)


if __name__ == "__main__":
    main()
