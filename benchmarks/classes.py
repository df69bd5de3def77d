"""Time the methods that need only outputs, on made-up outputs of ImageNet's width and classes."""

from collections.abc import Iterator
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


def classes(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    folder = scratch / "classes"
    dataset = _write_outputs(folder)
    options = "--dataset", dataset, "--backbone", "given", "--device", hardware.device
    for name in METHODS:
        seconds, peak = measure.command(
            *(*OSR_BENCH, "run", "--method", name, *options, "--results", folder / name),
            cache=folder / "cache",
        )
        row = osr_bench.load_results(folder / name).iloc[0]
        work = f"`{name}`"
        if name == METHODS[0]:
            work += ", which reads the files first"
        yield Figure(
            work,
            "",
            [seconds],
            " s",
            at_most=None if name == "knn" else 300,
            detail=f"{peak:.1f} GB at the peak; accuracy {row.accuracy:.3f}, AUROC {row.auroc:.3f}",
        )
