"""Time whole commands from an empty cache, on the real data."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import measure
from benchmarks.measure import OSR_BENCH, Figure
from benchmarks.training import resnet_epoch_seconds
from osr_bench.results.folder import ResultsFolder
from osr_bench.training.hardware import Hardware


def cold_runs(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    for dataset, target_minutes in (("mnist", 3), ("cifar10", 12)):
        seconds, peak = measure.command(
            *(*OSR_BENCH, "run", "--method", "aosr", "--dataset", dataset, "--seeds", measure.SEED),
            *("--device", hardware.device, *measure.precision_options(hardware)),
            *("--results", scratch / dataset),
            cache=scratch / "cache",
        )
        work = f"`run --method aosr --dataset {dataset}`, from cold"
        detail = f"{peak:.1f} GB at the peak"
        yield Figure(work, "", [seconds / 60], " min", at_most=target_minutes, detail=detail)
    (record,) = ResultsFolder(scratch / "cifar10").load().records
    accuracy = next(iter(record.cells.values())).metrics["accuracy"]
    training_seconds = record.seconds["training"]
    epoch_seconds = resnet_epoch_seconds(hardware.device)
    yield Figure(
        f"CIFAR-10 from scratch to {accuracy:.1%}",
        "one epoch of a stock float32 ResNet-18",
        [training_seconds / seconds for seconds in epoch_seconds],
        at_most=0.3,
        detail=f"{training_seconds:.0f} s against {median(epoch_seconds):.0f} s",
    )
