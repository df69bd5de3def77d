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

from osr_bench import progress
from osr_bench.runs.job import Job, Report
from osr_bench.runs.status import BEAT, Board

_STYLES = {
    "running": "cyan",
    "failed": "red",
    "interrupted": "yellow",
    "queued": "dim",
    "done": "green",
}


def render(rows: Sequence[tuple[str, Report]], limit: int | None = None) -> RenderableType:
    """If there are more rows than `limit`, the running and failed ones come first."""
    counts = Counter[str](report.state for _, report in rows)
    if limit is not None and len(rows) > limit:
        rows = sorted(rows, key=lambda row: list(_STYLES).index(row[1].state))[:limit]
    table = Table.grid(padding=(0, 2))
    for label, report in rows:
        bar = "" if report.share is None else ProgressBar(1, report.share, width=12)
        state = Text(report.state, _STYLES[report.state])
        table.add_row(Text(label), state, bar, Text(report.detail.partition("\n")[0]))
    return Group(
        table, Text(", ".join(f"{counts[state]} {state}" for state in _STYLES if counts[state]))
    )


class View:
    def __init__(self, board: Board, jobs: Sequence[Job], todo: Sequence[Job]) -> None:
        self.board, self.total, self.finished = board, len(todo), 0
        self.labels = {job.key: job.label for job in jobs}
        self.reports = dict.fromkeys(self.labels, Report(state="done"))
        self.reports |= dict.fromkeys((job.key for job in todo), Report(state="queued"))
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

    def finish(self, job: Job, report: Report) -> None:
        with self.lock:
            self.active.pop(job.key, None)
            self.reports[job.key] = report
            self.finished += 1
            line = f"[{self.finished}/{self.total}] {job.label}: {report.state}, {report.detail}"
            progress.console.print(line, style="red" if report.state == "failed" else None)
            for warning in report.warnings:
                progress.warn(f"{job.label}: {warning}")

    def _follow(self) -> None:
        while not self.stop.wait(BEAT / 2):
            with self.lock:
                for key in self.active:
                    if (report := self.board.read(key)) and report.state == "running":
                        self._show(key, report)
                if self.live.is_started:
                    rows = [(self.labels[key], report) for key, report in self.reports.items()]
                    self.live.update(
                        render(rows, max(progress.console.height - 4, 4)), refresh=True
                    )

    def _show(self, key: str, report: Report) -> None:
        self.reports[key] = report
        stage, (last, when) = report.detail.partition(" ")[0], self.active[key]
        due = stage != last or time.monotonic() - when > progress.PLAIN_INTERVAL
        if due and not self.live.is_started and stage != "starting":
            progress.say(f"{self.labels[key]}: {report.detail}")
            self.active[key] = stage, time.monotonic()
