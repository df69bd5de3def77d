"""Time two methods that read the CIFAR-10 backbone's inner layers, in one command and in two."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import OSR_BENCH, Figure
from osr_bench.training.hardware import Hardware


def layers(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    def seconds(methods: str) -> float:
        words = "run", "--method", methods, "--dataset", "cifar10", "--seeds", measure.SEED
        options = "--device", hardware.device, *measure.precision_options(hardware)
        return measure.command(*OSR_BENCH, *words, *options, "--results", scratch / methods)[0]

    seconds("openmax")  # This puts the network and its outputs into the cache.
    deep, gram, both = map(seconds, ("aosr-deep", "gram", "aosr-deep,gram"))
    yield Figure(
        "`aosr-deep` and `gram` on CIFAR-10 in one command, speed",
        "the two apart",
        [(deep + gram) / both],
        at_least=1.6,
        detail=f"{both:.0f} s against {deep:.0f} s and {gram:.0f} s",
    )
