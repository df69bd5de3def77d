"""Each method that needs only outputs, on made-up ones of ImageNet's width and classes."""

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


def write(folder: Path) -> Path:
    """Rectified Gaussians around class centres. The unknowns have centres of their own."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((2 * CLASSES, WIDTH), np.float32)
    weight = 0.04 * (centres[:CLASSES] - centres[:CLASSES].mean(axis=1, keepdims=True))
    folder.mkdir()
    for name, count in COUNTS.items():
        labels = np.arange(count) % CLASSES
        x = random.standard_normal((count, WIDTH), np.float32)
        for rows in np.array_split(np.arange(count), 100):
            clarity = random.uniform(0.03, 0.3, (len(rows), 1))
            x[rows] += clarity * centres[labels[rows] + CLASSES * (name == "other")]
        np.maximum(x, 0, out=x)
        arrays = {"embeddings": x, "logits": x @ weight.T, "labels": labels, "head_weight": weight}
        np.savez(folder / f"{name}.npz", **arrays)
    (path := folder / "made-up.toml").write_text(
        'train = "train.npz"\ntest = "test.npz"\n[unknown]\nother = "other.npz"\n'
    )
    return path


def classes(where: Hardware, scratch: Path) -> Iterator[Figure]:
    folder = scratch / "classes"
    words = "--dataset", write(folder), "--backbone", "given", "--device", where.device
    for name in METHODS:
        seconds, peak = measure.command(
            *(*OSR_BENCH, "run", "--method", name, *words, "--results", folder / name),
            cache=folder / "cache",
        )
        row = osr_bench.load_results(folder / name).iloc[0]
        yield Figure(
            f"`{name}`" + ", which reads the files first" * (name == METHODS[0]),
            "",
            [seconds],
            " s",
            at_most=None if name == "knn" else 300,
            detail=f"{peak:.1f} GB at the peak; accuracy {row.accuracy:.3f}, AUROC {row.auroc:.3f}",
        )
