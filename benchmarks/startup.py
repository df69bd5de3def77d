"""Commands that should feel instant, against importing torch."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import OSR_BENCH, SEED, Figure, ratios, side_by_side
from osr_bench.results.folder import ResultsFolder, record_name
from osr_bench.training.hardware import Hardware


def startup(where: Hardware, scratch: Path) -> Iterator[Figure]:
    call = partial(subprocess.run, capture_output=True, check=True)
    run = [
        *OSR_BENCH,
        "run",
        "--method",
        "aosr,softmax",
        "--dataset",
        "mnist",
        "--results",
        str(scratch / "done"),
    ]
    run += ["--seeds", str(SEED)]
    call(run)
    many = ResultsFolder(scratch / "many")
    for record in ResultsFolder(scratch / "done").load().records:
        for seed in range(500):  # copies under other seeds, only to be timed
            spec = record.spec.model_copy(update={"seed": seed})
            request = record.request.model_copy(update={"seed": seed})
            copy = record.model_copy(update={"spec": spec, "request": request, "key": spec.key()})
            many.write(copy, many.folder_of(spec) / record_name(spec, {}))
    commands = {
        "`--help`": ([*OSR_BENCH, "--help"], 0.3),
        "`table` on 1,000 records": ([*OSR_BENCH, "table", "--results", str(many.root)], 1),
        "A finished `run`, repeated": (run, 1),
    }
    torch, *times = side_by_side(
        partial(call, [sys.executable, "-c", "import torch"]),
        *(partial(call, words) for words, _ in commands.values()),
    )
    for (name, (_, target)), ours in zip(commands.items(), times, strict=True):
        detail = f"{median(ours):.2f} s against {median(torch):.2f} s"
        yield Figure(
            name, '`python -c "import torch"`', ratios(ours, torch), at_most=target, detail=detail
        )
