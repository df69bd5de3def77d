"""The live view of a matrix: a table on a terminal, plain lines elsewhere."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from osr_bench.core import progress
from osr_bench.executors.status import BEAT, JobStatus, StatusFolder
from osr_bench.planning.job import Job

_STYLES = {
    "running": "cyan",
    "failed": "red",
    "interrupted": "yellow",
    "queued": "dim",
    "done": "green",
}


def render(rows: Sequence[tuple[str, JobStatus]], limit: int | None = None) -> RenderableType:
    """If there are more rows than `limit`, the running and failed ones come first."""
    counts = Counter[str](status.state for _, status in rows)
    if limit is not None and len(rows) > limit:
        rows = sorted(rows, key=lambda row: list(_STYLES).index(row[1].state))[:limit]
    table = Table.grid(padding=(0, 2))
    for label, status in rows:
        bar = "" if status.share is None else ProgressBar(1, status.share, width=12)
        state = Text(status.state, _STYLES[status.state])
        table.add_row(Text(label), state, bar, Text(status.detail.partition("\n")[0]))
    return Group(
        table, Text(", ".join(f"{counts[state]} {state}" for state in _STYLES if counts[state]))
    )


class LiveView:
    def __init__(self, statuses: StatusFolder, jobs: Sequence[Job], todo: Sequence[Job]) -> None:
        self.statuses, self.total, self.finished = statuses, len(todo), 0
        self.labels = {job.key: job.label for job in jobs}
        self.latest = dict.fromkeys(self.labels, JobStatus(state="done"))
        self.latest |= dict.fromkeys((job.key for job in todo), JobStatus(state="queued"))
        self.active: dict[str, tuple[str, float]] = {}  # the last plain line's stage and time
        self.lock, self.stop = threading.Lock(), threading.Event()
        self.thread = threading.Thread(target=self._follow, daemon=True)
        self.live = Live(
            console=progress.console, transient=True, auto_refresh=False, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if progress.console.is_terminal:
            self.live.start()
        self.thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop.set()
        self.thread.join()
        self.live.stop()

    def start(self, job: Job) -> None:
        with self.lock:
            self.active.setdefault(job.key, ("", 0.0))

    def finish(self, job: Job, status: JobStatus) -> None:
        with self.lock:
            self.active.pop(job.key, None)
            self.latest[job.key] = status
            self.finished += 1
            line = f"[{self.finished}/{self.total}] {job.label}: {status.state}, {status.detail}"
            progress.console.print(line, style="red" if status.state == "failed" else None)
            for warning in status.warnings:
                progress.warn(f"{job.label}: {warning}")

    def _follow(self) -> None:
        while not self.stop.wait(BEAT / 2):
            with self.lock:
                for key in self.active:
                    if (status := self.statuses.read(key)) and status.state == "running":
                        self._show(key, status)
                if self.live.is_started:
                    rows = [(self.labels[key], status) for key, status in self.latest.items()]
                    self.live.update(
                        render(rows, max(progress.console.height - 4, 4)), refresh=True
                    )

    def _show(self, key: str, status: JobStatus) -> None:
        self.latest[key] = status
        stage, (last, when) = status.detail.partition(" ")[0], self.active[key]
        due = stage != last or time.monotonic() - when > progress.PLAIN_INTERVAL
        if due and not self.live.is_started and stage != "starting":
            progress.say(f"{self.labels[key]}: {status.detail}")
            self.active[key] = stage, time.monotonic()
