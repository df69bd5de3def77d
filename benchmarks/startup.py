"""Time the commands that should feel instant, against importing torch."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import OSR_BENCH, SEED, Figure, ratios, side_by_side
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.training.hardware import Hardware


def startup(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    call = partial(subprocess.run, capture_output=True, check=True)
    run = [*OSR_BENCH, "run", "--method", "aosr,softmax", "--dataset", "mnist"]
    run += ["--results", str(scratch / "done"), "--seeds", str(SEED)]
    call(run)
    _copy_under_many_seeds(ResultsFolder(scratch / "done"), ResultsFolder(scratch / "many"))
    table = [*OSR_BENCH, "table", "--results", str(scratch / "many")]
    commands_and_targets = {
        "`--help`": ([*OSR_BENCH, "--help"], 0.3),
        "`table` on 1,000 records": (table, 1),
        "A finished `run`, repeated": (run, 1),
    }
    torch_seconds, *times = side_by_side(
        partial(call, [sys.executable, "-c", "import torch"]),
        *(partial(call, words) for words, _ in commands_and_targets.values()),
    )
    for (name, (_, target)), seconds in zip(commands_and_targets.items(), times, strict=True):
        yield Figure(
            name,
            '`python -c "import torch"`',
            ratios(seconds, torch_seconds),
            at_most=target,
            detail=f"{median(seconds):.2f} s against {median(torch_seconds):.2f} s",
        )


def _copy_under_many_seeds(originals: ResultsFolder, copies: ResultsFolder) -> None:
    """Copy each record under 500 seeds. The copies serve only to be timed."""
    for record in originals.load().records:
        for seed in range(500):
            spec = record.spec.model_copy(update={"seed": seed})
            request = record.request.model_copy(update={"seed": seed})
            copy = record.model_copy(update={"spec": spec, "request": request, "key": spec.key()})
            copies.write(copy, copies.folder_of(spec) / record_name(spec, {}))
