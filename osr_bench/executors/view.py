"""Show the progress of a command's jobs: a live table on a terminal, plain lines elsewhere."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from osr_bench.core import progress
from osr_bench.executors.status import REPORT_INTERVAL, JobStatus, StatusFolder
from osr_bench.planning.job import Job

# The states are in the order in which a shortened table lists them.
_STYLES = {
    "running": "cyan",
    "failed": "red",
    "interrupted": "yellow",
    "queued": "dim",
    "done": "green",
}


def render(rows: Sequence[tuple[str, JobStatus]], limit: int | None = None) -> RenderableType:
    """Return a table of the jobs' labels and statuses, above a count of each state.

    If there are more rows than `limit`, the running and the failed jobs come first. Any advice on
    queued jobs follows the count.
    """
    advice = {status.detail.partition("\n")[2] for _, status in rows if status.state == "queued"}
    notes = [
        Text(line, "yellow", no_wrap=False, overflow="fold") for line in sorted(advice) if line
    ]
    counts = Counter[str](status.state for _, status in rows)
    if limit is not None and len(rows) > limit:
        rows = sorted(rows, key=lambda row: list(_STYLES).index(row[1].state))[:limit]
    table = Table.grid(padding=(0, 2))
    for label, status in rows:
        bar = "" if status.share is None else ProgressBar(1, status.share, width=12)
        state = Text(status.state, _STYLES[status.state])
        table.add_row(Text(label), state, bar, Text(status.detail.partition("\n")[0]))
    totals = ", ".join(f"{counts[state]} {state}" for state in _STYLES if counts[state])
    return Group(table, Text(totals), *notes)


def wait_line(wait: str, count: int) -> str:
    """Return the line of a log that says why `count` jobs are queued."""
    return f"{count} queued. {wait}".replace("\n", ". ")


class LiveView:
    """A context in which a thread follows the status files, and shows each job's progress."""

    def __init__(self, statuses: StatusFolder, jobs: Sequence[Job], todo: Sequence[Job]) -> None:
        self.statuses = statuses
        self.total = len(todo)
        self.finished = 0
        self.labels = {job.key: job.label for job in jobs}
        self.latest = dict.fromkeys(self.labels, JobStatus(state="done"))
        self.latest |= dict.fromkeys((job.key for job in todo), JobStatus(state="queued"))
        # Each started job's key maps to the stage and the time of the job's last plain line.
        self.active: dict[str, tuple[str, float]] = {}
        # A requeued job's file still holds the last status that the job posted.
        self.outdated: dict[str, JobStatus | None] = {}
        self.printed_waits: set[str] = set()
        self.lock = threading.Lock()
        self.stop = threading.Event()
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

    def show_waits(self, wait_by_key: Mapping[str, str]) -> None:
        """Show why jobs are queued. A log gets one line for all the jobs that share a new wait."""
        with self.lock:
            for key in self.outdated.keys() - wait_by_key.keys():
                if self.latest[key].state == "queued":
                    self.latest[key] = JobStatus(state="queued")
            self.outdated = {key: self.statuses.read(key) for key in wait_by_key}
            for key, wait in wait_by_key.items():
                self.latest[key] = JobStatus(state="queued", detail=wait)
            counts = Counter(wait_by_key.values())
            for wait, count in counts.items():
                if wait not in self.printed_waits and not self.live.is_started:
                    progress.say(wait_line(wait, count))
            self.printed_waits = set(counts)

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
        while not self.stop.wait(REPORT_INTERVAL / 2):
            with self.lock:
                for key in self.active:
                    status = self.statuses.read(key)
                    if status and status.state == "running" and status != self.outdated.get(key):
                        self.latest[key] = status
                        if not self.live.is_started:
                            self._print_plain_line(key, status)
                if self.live.is_started:
                    self._redraw_table()

    def _redraw_table(self) -> None:
        rows = [(self.labels[key], status) for key, status in self.latest.items()]
        limit = max(progress.console.height - 4, 4)
        self.live.update(render(rows, limit), refresh=True)

    def _print_plain_line(self, key: str, status: JobStatus) -> None:
        """Print a job's progress if its stage has changed, or if its last line is old."""
        stage = status.detail.partition(" ")[0]
        last_stage, last_time = self.active[key]
        due = stage != last_stage or time.monotonic() - last_time > progress.PLAIN_INTERVAL
        if due and stage != "starting":
            progress.say(f"{self.labels[key]}: {status.detail}")
            self.active[key] = stage, time.monotonic()
