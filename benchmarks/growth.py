"""Time a whole run on made-up vectors, with one size at a time made ten times larger."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import measure
from benchmarks.measure import OSR_BENCH, Figure
from osr_bench.training.hardware import Hardware

BASE_SIZES = {"training samples": 50_000, "classes": 20, "test samples": 10_000}


def _run(sizes: dict[str, int], folder: Path, hardware: Hardware) -> tuple[float, float]:
    """Run three methods on data of these sizes, and return the seconds and the peak in GB."""
    random = np.random.default_rng(0)
    classes = sizes["classes"]
    centres = random.normal(size=(classes + 1, 32))  # The last class is the unknown class.
    train = np.arange(sizes["training samples"]) % classes
    known_test = np.arange(sizes["test samples"]) % classes
    unknown_test = np.full(sizes["test samples"], classes)
    test = np.concatenate([known_test, unknown_test])
    x_train, x_test = (
        (centres[y] + random.normal(size=(len(y), 32))).astype(np.float32) for y in (train, test)
    )
    folder.mkdir()
    np.savez(folder / "made-up.npz", x_train=x_train, y_train=train, x_test=x_test, y_test=test)
    return measure.command(
        *(*OSR_BENCH, "run", "--method", "aosr,openmax,softmax", "--set", "backbone.epochs=2"),
        *("--dataset", folder / "made-up.npz", "--unknown", classes),
        *("--device", hardware.device, *measure.precision_options(hardware)),
        *("--results", folder / "results"),
        cache=folder / "cache",
    )


def growth(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    base_seconds, base_peak = _run(BASE_SIZES, scratch / "base", hardware)
    for name, size in BASE_SIZES.items():
        seconds, peak = _run(BASE_SIZES | {name: 10 * size}, scratch / name, hardware)
        baseline = f"{base_seconds:.0f} s and {base_peak:.1f} GB"
        detail = f"{seconds:.0f} s and {peak:.1f} GB against {baseline}"
        yield Figure(
            f"Time with {10 * size:,} {name}",
            f"{size:,}",
            [seconds / base_seconds],
            at_most=10,
            detail=detail,
        )
