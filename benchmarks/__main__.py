"""Run the benchmarks on a quiet machine that has their data, and write their figures."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch
from tabulate import tabulate

from benchmarks import (
    classes,
    cold,
    detectors,
    extraction,
    gpu,
    growth,
    layers,
    leaderboard,
    peer,
    post_hoc,
    recent,
    startup,
    streaming,
    training,
)
from benchmarks.measure import Figure
from osr_bench.core import progress
from osr_bench.errors import OsrBenchError
from osr_bench.executors import slots
from osr_bench.training import hardware

SUITES: dict[str, Callable[[hardware.Hardware, Path], Iterator[Figure]]] = {
    "cold": cold.cold_runs,
    "training": lambda where, scratch: training.throughput(where),
    "extraction": lambda where, scratch: extraction.extraction(where),
    "compilation": lambda where, scratch: chain(
        training.compiled(where), extraction.compiled(where)
    ),
    "layers": layers.layers,
    "aosr": detectors.aosr,
    "openmax": detectors.openmax,
    "post-hoc": post_hoc.post_hoc,
    "recent": recent.recent,
    "startup": startup.startup,
    "leaderboard": leaderboard.leaderboard,
    "growth": growth.growth,
    "streaming": streaming.streaming,
    "classes": classes.classes,
    "peer": peer.peer,
    "backbones": gpu.backbones,
    "paths": gpu.paths,
    "agreement": gpu.agreement,
    "reference": gpu.reference,
}
# The others train a CIFAR-10 network, need more data, or take many minutes.
CPU_SUITES = ["training", "extraction", "compilation", "startup", "growth"]
GPU_SUITES = ["backbones", "training", "extraction", "paths", "agreement"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(SUITES)}")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--float32", action="store_true", help="never compute in bfloat16")
    parser.add_argument("--out", type=Path, help="default: a file in benchmarks/figures")
    given = parser.parse_args()
    if wrong := set(given.suites) - set(SUITES):
        parser.error(f"there is no benchmark {wrong.pop()!r}")
    if given.float32 and (others := set(given.suites) - {*CPU_SUITES, "cold", "layers"}):
        parser.error(f"{others.pop()} takes the hardware's precision, so leave out --float32")
    if not slots.ALLOCATOR.keys() <= os.environ.keys():  # as a worker has it; both sides gain
        os.execve(sys.executable, sys.orig_argv, slots.ALLOCATOR | os.environ)

    where = hardware.detect(given.device)
    where = replace(where, bfloat16=where.bfloat16 and not given.float32)
    stem = given.device + "-float32" * (not where.bfloat16)
    out = given.out or Path(__file__).parent / "figures" / f"{stem}.json"
    machine = where.describe() | {"torch": torch.__version__}
    report = json.loads(out.read_text()) if out.exists() else {}
    out.parent.mkdir(parents=True, exist_ok=True)
    progress.listener.set(lambda stage: None)
    with tempfile.TemporaryDirectory() as scratch, where.selected():
        if "cold" in given.suites:  # later suites then use the networks that it trains
            os.environ["OSR_BENCH_CACHE"] = f"{scratch}/cache"
        for name in given.suites or (GPU_SUITES if given.device == "cuda" else CPU_SUITES):
            figures = list(SUITES[name](where, Path(scratch)))
            report[name] = {"machine": machine, "figures": [vars(figure) for figure in figures]}
            out.write_text(json.dumps(report, indent=1, ensure_ascii=False) + "\n")
            print(tabulate([figure.row() for figure in figures], tablefmt="plain"), flush=True)


try:
    main()
except OsrBenchError as error:
    sys.exit(f"error: {error}")
