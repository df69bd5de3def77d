"""Time the commands that should feel instant, against importing torch."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.measure import OSR_BENCH, SEED, Figure, ratios, side_by_side
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.training.hardware import Hardware


def startup(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    run = [*OSR_BENCH, "run", "--method", "aosr,softmax", "--dataset", "digits"]
    run += ["--seeds", str(SEED)]
    finished_run = [*run, "--results", str(scratch / "done")]
    cache = scratch / "startup-cache"
    _call(finished_run, cache)
    _copy_under_many_seeds(ResultsFolder(scratch / "done"), ResultsFolder(scratch / "many"))
    table = [*OSR_BENCH, "table", "--results", str(scratch / "many")]

    def empty_folder() -> Path:
        return Path(mkdtemp(dir=scratch))

    works_and_targets: dict[str, tuple[Callable[[], None], float]] = {
        "`--help`": (lambda: _call([*OSR_BENCH, "--help"], cache), 0.3),
        "`table` on 1,000 records, the first time": (lambda: _call(table, empty_folder()), 0.4),
        "`table` on 1,000 records, repeated": (lambda: _call(table, cache), 0.4),
        "A finished `run`, repeated": (lambda: _call(finished_run, cache), 1),
        "`run --method aosr,softmax --dataset digits`, from an empty cache": (
            lambda: _call([*run, "--results", str(empty_folder())], empty_folder()),
            3,
        ),
    }
    torch_seconds, *times = side_by_side(
        lambda: _call([sys.executable, "-c", "import torch"], cache),
        *(work for work, _ in works_and_targets.values()),
    )
    for (name, (_, target)), seconds in zip(works_and_targets.items(), times, strict=True):
        yield Figure(
            name,
            '`python -c "import torch"`',
            ratios(seconds, torch_seconds),
            at_most=target,
            detail=f"{median(seconds):.2f} s against {median(torch_seconds):.2f} s",
        )


def _call(words: Sequence[str], cache: Path) -> None:
    environment = os.environ | {"OSR_BENCH_CACHE": str(cache)}
    subprocess.run(words, env=environment, capture_output=True, check=True)


def _copy_under_many_seeds(originals: ResultsFolder, copies: ResultsFolder) -> None:
    """Copy each record under 500 seeds. The copies serve only to be timed."""
    for record in originals.load().records:
        for seed in range(500):
            spec = record.spec.model_copy(update={"seed": seed})
            request = record.request.model_copy(update={"seed": seed})
            copy = record.model_copy(update={"spec": spec, "request": request, "key": spec.key()})
            copies.write(copy, copies.folder_of(spec) / record_name(spec, {}))
