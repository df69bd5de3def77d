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
    evaluation,
    extraction,
    gpu,
    growth,
    large_tables,
    layers,
    leaderboard,
    method_training,
    peer,
    post_hoc,
    post_hoc_resnet20,
    serving,
    startup,
    streaming,
    texts,
    training,
)
from benchmarks.measure import Figure
from osr_bench.core import progress
from osr_bench.errors import OsrBenchError
from osr_bench.executors import slots
from osr_bench.training.hardware import Hardware, detect

# A suite takes the hardware and a scratch folder. Its name is its key in the files of figures.
SUITES: dict[str, Callable[[Hardware, Path], Iterator[Figure]]] = {
    "cold": cold.cold_runs,
    "training": lambda hardware, scratch: training.throughput(hardware),
    "extraction": lambda hardware, scratch: extraction.extraction(hardware),
    "compilation": lambda hardware, scratch: chain(
        training.compiled(hardware), extraction.compiled(hardware)
    ),
    "layers": layers.layers,
    "aosr": detectors.aosr,
    "openmax": detectors.openmax,
    "post-hoc": post_hoc.post_hoc,
    "recent": post_hoc_resnet20.post_hoc_resnet20,
    "serving": serving.serving,
    "startup": startup.startup,
    "leaderboard": leaderboard.leaderboard,
    "growth": growth.growth,
    "streaming": streaming.streaming,
    "classes": classes.classes,
    "classes-aosr": classes.aosr_against_mahalanobis,
    "evaluation": evaluation.evaluation,
    "tables": large_tables.large_tables,
    "embedding": texts.embedding,
    "intents": texts.intents,
    "method-training": lambda hardware, scratch: method_training.method_training(hardware),
    "peer": peer.peer,
    "backbones": gpu.backbones,
    "paths": gpu.paths,
    "agreement": gpu.agreement,
    "reference": gpu.reference,
}
# These suites run by default. The other suites train a CIFAR-10 network, need more data, or take
# many minutes.
CPU_SUITES = ["training", "extraction", "compilation", "startup", "evaluation", "growth"]
GPU_SUITES = ["backbones", "training", "extraction", "paths", "agreement"]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(SUITES)}")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--float32", action="store_true", help="never train in bfloat16")
    parser.add_argument("--out", type=Path, help="default: a file in benchmarks/figures")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no benchmark {unknown.pop()!r}")
    fixed_precision = set(arguments.suites) - {*CPU_SUITES, "cold", "layers", "method-training"}
    if arguments.float32 and fixed_precision:
        suite = fixed_precision.pop()
        parser.error(f"{suite} takes the hardware's precision, so leave out --float32")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    # Start again with a worker's allocator settings, which speed up the baselines too.
    if not slots.ALLOCATOR.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, slots.ALLOCATOR | os.environ)

    hardware = detect(arguments.device)
    if arguments.float32:
        hardware = replace(hardware, bfloat16=False)
    default_suites = GPU_SUITES if arguments.device == "cuda" else CPU_SUITES
    stem = arguments.device if hardware.bfloat16 else f"{arguments.device}-float32"
    out = arguments.out or Path(__file__).parent / "figures" / f"{stem}.json"
    machine = hardware.describe() | {"torch": torch.__version__}
    report = json.loads(out.read_text()) if out.exists() else {}
    out.parent.mkdir(parents=True, exist_ok=True)
    progress.listener.set(lambda stage: None)
    with tempfile.TemporaryDirectory() as scratch, hardware.selected():
        if "cold" in arguments.suites:  # Later suites then use the networks that `cold` trains.
            os.environ["OSR_BENCH_CACHE"] = f"{scratch}/cache"
        for name in arguments.suites or default_suites:
            figures = list(SUITES[name](hardware, Path(scratch)))
            report[name] = {"machine": machine, "figures": [vars(figure) for figure in figures]}
            out.write_text(json.dumps(report, indent=1, ensure_ascii=False) + "\n")
            print(tabulate([figure.row() for figure in figures], tablefmt="plain"), flush=True)


try:
    main()
except OsrBenchError as error:
    sys.exit(f"error: {error}")
