"""Time the methods that need only outputs, on made-up outputs of ImageNet's width and classes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import osr_bench
from benchmarks import measure
from benchmarks.measure import OSR_BENCH, Figure
from osr_bench.training.hardware import Hardware

CLASSES, WIDTH = 1000, 2048
COUNTS = {"train": 200_000, "test": 25_000, "other": 25_000}
METHODS = "mls", "softmax", "energy", "openmax", "mahalanobis", "react", "vim", "aosr", "knn"


def _write_outputs(folder: Path) -> Path:
    """Write made-up outputs, and return the path of their description.

    The embeddings are rectified Gaussians around class centres. Unknowns have centres of their own.
    """
    random = np.random.default_rng(0)
    centres = random.standard_normal((2 * CLASSES, WIDTH), np.float32)
    weight = 0.04 * (centres[:CLASSES] - centres[:CLASSES].mean(axis=1, keepdims=True))
    folder.mkdir()
    for name, count in COUNTS.items():
        labels = np.arange(count) % CLASSES
        first_centre = CLASSES if name == "other" else 0
        x = random.standard_normal((count, WIDTH), np.float32)
        for rows in np.array_split(np.arange(count), 100):
            clarity = random.uniform(0.03, 0.3, (len(rows), 1))
            x[rows] += clarity * centres[first_centre + labels[rows]]
        np.maximum(x, 0, out=x)
        arrays = {"embeddings": x, "logits": x @ weight.T, "labels": labels, "head_weight": weight}
        np.savez(folder / f"{name}.npz", **arrays)
    path = folder / "made-up.toml"
    path.write_text('train = "train.npz"\ntest = "test.npz"\n[unknown]\nother = "other.npz"\n')
    return path


def _run(name: str, dataset: Path, hardware: Hardware) -> tuple[float, str]:
    """Run a method, and return its seconds and a description of its memory and its results."""
    results = dataset.parent / name
    seconds, peak = measure.command(
        *(*OSR_BENCH, "run", "--method", name, "--dataset", dataset, "--backbone", "given"),
        *("--device", hardware.device, "--results", results),
        cache=dataset.parent / "cache",
    )
    row = osr_bench.load_results(results).iloc[0]
    return seconds, f"{peak:.1f} GB at the peak; accuracy {row.accuracy:.3f}, AUROC {row.auroc:.3f}"


def _time_methods(names: Sequence[str], hardware: Hardware, folder: Path) -> Iterator[Figure]:
    """Yield each method's time, and then the time of `aosr` against that of `mahalanobis`."""
    dataset = _write_outputs(folder)
    seconds = {}
    for name in names:
        seconds[name], detail = _run(name, dataset, hardware)
        work = f"`{name}`"
        if name == names[0]:
            work += ", which reads the files first"
        limit = None if name == "knn" else 300
        yield Figure(work, "", [seconds[name]], " s", at_most=limit, detail=detail)
    yield Figure(
        "`aosr`, time",
        "`mahalanobis`",
        [seconds["aosr"] / seconds["mahalanobis"]],
        at_most=1,
        detail=f"{seconds['aosr']:.0f} s against {seconds['mahalanobis']:.0f} s",
    )


def classes(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    return _time_methods(METHODS, hardware, scratch / "classes")


def aosr_against_mahalanobis(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    """Time only that pair, after `mls` has read the files so that neither method pays for it."""
    return _time_methods(("mls", "mahalanobis", "aosr"), hardware, scratch / "classes-aosr")
