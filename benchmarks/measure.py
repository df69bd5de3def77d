"""Time functions and commands, and hold the figures that every benchmark reports."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from osr_bench.dataset import Array, Samples

if TYPE_CHECKING:
    from osr_bench.training.hardware import Hardware

ROUNDS = 5
SEED = 2  # The suites train with one seed, so that they can share networks.
OSR_BENCH = (sys.executable, "-m", "osr_bench")


@dataclass(frozen=True)
class Figure:
    """One measurement, as the files in benchmarks/figures store it.

    Attributes:
        work: What was measured.
        against: The baseline, or "" if the values are absolute.
        values: The result of each round.
        unit: The text that follows a value.
        at_least: The target, if higher values are better.
        at_most: The target, if lower values are better.
        detail: The measurement in absolute terms.
    """

    work: str
    against: str
    values: Sequence[float]
    unit: str = "×"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    def median_and_range(self) -> str:
        """Return the median, with the range of the rounds."""
        text = f"{_rounded(statistics.median(self.values))}{self.unit}"
        if len(self.values) > 1:
            text += f" ({_rounded(min(self.values))} to {_rounded(max(self.values))})"
        return text

    def row(self) -> list[str]:
        """Return a line for whoever runs the benchmark, with the target that the docs omit."""
        median = statistics.median(self.values)
        target, missed = "", False
        if self.at_least is not None:
            target = f"≥ {self.at_least:,g}{self.unit}"
            missed = median < self.at_least
        if self.at_most is not None:
            target = f"≤ {self.at_most:,g}{self.unit}"
            missed = median > self.at_most
        if missed:
            target += ", missed"
        return [self.work, self.against, self.median_and_range(), target, self.detail]


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def labels(samples: Samples) -> Array:
    assert samples.y is not None
    return samples.y


def precision_options(hardware: "Hardware") -> list[str]:
    """Return the options that give a command the benchmark's precision."""
    return [] if hardware.bfloat16 else ["--float32"]


def timed(work: Callable[[], object]) -> float:
    """Return the seconds that `work` takes, with what it has queued on a GPU."""
    import torch

    has_gpu = torch.cuda.is_available()
    if has_gpu:
        torch.cuda.synchronize()
    started = time.perf_counter()
    work()
    if has_gpu:
        torch.cuda.synchronize()
    return time.perf_counter() - started


def side_by_side(*works: Callable[[], object], rounds: int = ROUNDS) -> list[list[float]]:
    """Return each function's seconds in each round, after a further round that warms up.

    The functions take turns, so that a noisy moment hits them all.
    """
    times = [[timed(work) for work in works] for _ in range(rounds + 1)]
    return [list(column) for column in zip(*times[1:], strict=True)]


def ratios(
    numerators: Sequence[float], denominators: Sequence[float], factor: float = 1.0
) -> list[float]:
    return [factor * a / b for a, b in zip(numerators, denominators, strict=True)]


def rates(count: int, seconds: Sequence[float], baseline_seconds: Sequence[float]) -> str:
    """Return a figure's detail: the images per second of two functions of `count` images."""
    rate = count / statistics.median(seconds)
    baseline_rate = count / statistics.median(baseline_seconds)
    return f"{rate:,.0f} against {baseline_rate:,.0f} images/s"


def with_compiling(
    name: str, compiled: Callable[[], object], plain: Callable[[], object], rounds: int = ROUNDS
) -> Figure:
    """Return the speed of `compiled` against `plain`, and the time that compiling takes.

    The first call of `compiled` does the compiling, so that call is timed apart.
    """
    first_call = timed(compiled)
    compiled_seconds, plain_seconds = side_by_side(compiled, plain, rounds=rounds)
    compiling = first_call - statistics.median(compiled_seconds)
    detail = f"after {compiling:.0f} s of compiling, for one image size"
    speed_ups = ratios(plain_seconds, compiled_seconds)
    return Figure(f"{name}, images/s", "without", speed_ups, detail=detail)


def command(*words: object, cache: Path | None = None) -> tuple[float, float]:
    """Run a command, and return its seconds and the peak memory in GB of its largest process."""
    environment = dict(os.environ)
    if cache:
        environment["OSR_BENCH_CACHE"] = str(cache)
    # The command gets a fresh parent, because on Linux a process inherits its parent's memory peak.
    parent = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    process = subprocess.run(
        [sys.executable, "-c", parent, *map(str, words)],
        env=environment,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(process.stderr)
    seconds, peak = map(float, process.stdout.split())
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return seconds, peak * bytes_per_unit / 1e9
