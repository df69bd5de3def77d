"""Show progress on standard error: as a bar on a terminal, and as an occasional line elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

PLAIN_INTERVAL = 30.0  # the seconds between two lines, where there is no terminal

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass
class Stage:
    """A piece of work that is under way.

    Attributes:
        label: What the work is called.
        total: The amount of work, or 0 if the amount is not known.
        done: The amount that is finished.
        resumed_at: The amount that was finished before this process began, which the rate leaves
            out.
        note: A remark that is shown beside the progress, such as the last epoch's loss.
        started: The time at which this process began the work.
    """

    label: str
    total: int = 0
    done: int = 0
    resumed_at: int = 0
    note: str = ""
    started: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float | None:
        if not self.total or self.done <= self.resumed_at:
            return None
        rate = (self.done - self.resumed_at) / max(time.monotonic() - self.started, 1e-9)
        return (self.total - self.done) / rate

    def __str__(self) -> str:
        left = self.seconds_left()
        if left is None:
            return self.label
        text = f"{self.label} {self.done / self.total:.0%}, {duration(left)} left"
        if self.note:
            text += f"; {self.note}"
        return text


class Advance(Protocol):
    """The function that `track` yields, which reports an amount of finished work."""

    def __call__(self, amount: int, note: str = "") -> None: ...


# A run sets this to send its stages to the live view instead of the terminal.
listener: ContextVar[Callable[[Stage], None] | None] = ContextVar("listener", default=None)


def duration(seconds: float) -> str:
    """Return a time as short text, such as "3.5 s" or "12 min"."""
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    """Return a number of bytes as short text, such as "12 MB"."""
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def say(message: str) -> None:
    console.print(message)


def warn(message: str) -> None:
    console.print(f"warning: {message}", style="yellow")


@contextmanager
def track(label: str, total: int = 0, done: int = 0) -> Iterator[Advance]:
    """Report a stage. Call the yielded function with each amount of work that is finished."""
    stage = Stage(label, total, done, resumed_at=done)
    with _display(stage) as show:

        def advance(amount: int, note: str = "") -> None:
            stage.done += amount
            stage.note = note or stage.note
            show()

        show()
        yield advance


@contextmanager
def hidden() -> Iterator[None]:
    """Hide the stages that start within the block."""
    token = listener.set(lambda stage: None)
    try:
        yield
    finally:
        listener.reset(token)


def only_on_a_terminal() -> AbstractContextManager[None]:
    """Return a context whose stages leave no lines in a log. A terminal's bar clears itself."""
    return nullcontext() if console.is_terminal else hidden()


@contextmanager
def _display(stage: Stage) -> Iterator[Callable[[], None]]:
    """Yield a function that shows the stage's state to the listener, the terminal or the log."""
    if (listen := listener.get()) is not None:
        yield lambda: listen(stage)
    elif console.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with Progress(*columns, TimeRemainingColumn(), console=console, transient=True) as bar:
            task = bar.add_task(stage.label, total=stage.total or None)
            yield lambda: bar.update(task, completed=stage.done)
    else:
        due = 0.0

        def show() -> None:
            nonlocal due
            if time.monotonic() >= due:
                say(str(stage))
                due = time.monotonic() + PLAIN_INTERVAL

        yield show
