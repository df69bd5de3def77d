"""Time a tiny network over many JPEG files at 224 pixels, and over a tenth as many."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import measure
from benchmarks.measure import OSR_BENCH, Figure
from osr_bench.training.hardware import Hardware

FEW_FILES = 20_000
MANY_FILES = 200_000
CLASSES = 20
NETWORK = """
from torch import nn

def tiny(num_classes):
    pool = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(nn.Conv2d(3, 16, 16, 16), nn.ReLU(), *pool, nn.Linear(16, num_classes))
"""


def _write_images(folder: Path, count: int) -> None:
    """Write copies of smooth 320×240 pictures. A JPEG comment gives each copy different bytes."""
    random = np.random.default_rng(0)
    for label in range(CLASSES):
        (folder / f"c{label}").mkdir(parents=True)
        colour = random.integers(0, 160, 3)
        pictures = []
        for _ in range(50):
            coarse = (colour + random.integers(0, 96, (12, 16, 3))).astype(np.uint8)
            file = io.BytesIO()
            Image.fromarray(coarse).resize((320, 240)).save(file, "JPEG")
            pictures.append(file.getvalue())
        for index in range(count // CLASSES):
            picture = pictures[index % len(pictures)]
            comment = b"\xff\xfe\x00\x0a%08d" % index
            (folder / f"c{label}/{index}.jpg").write_bytes(picture[:2] + comment + picture[2:])


def _run(folder: Path, count: int, hardware: Hardware) -> tuple[float, float, float]:
    """Run from cold, and then make a dry run with another class held out.

    Returns:
        The first run's seconds and peak memory in GB, and the dry run's seconds.
    """
    import torch

    _write_images(folder / "images", count)
    (folder / "tiny.py").write_text(NETWORK)
    scope: dict[str, Any] = {}
    exec(NETWORK, scope)
    torch.manual_seed(0)
    torch.save(scope["tiny"](CLASSES - 1).state_dict(), folder / "tiny.pt")
    words = (
        *(*OSR_BENCH, "run", "--method", "mahalanobis", "--dataset", folder / "images"),
        *("--backbone", folder / "tiny.py:tiny", "--checkpoint", folder / "tiny.pt"),
        *("--set", "backbone.input_size=224", "--set", "backbone.crop=0.875"),
        *("--device", hardware.device, "--results", folder / "results"),
    )
    cache = folder / "cache"
    seconds, peak = measure.command(*words, "--unknown", "c0", cache=cache)
    dry_seconds, _ = measure.command(*words, "--unknown", "c1", "--dry-run", cache=cache)
    return seconds, peak, dry_seconds


def streaming(hardware: Hardware, scratch: Path) -> Iterator[Figure]:
    few_seconds, few_peak, few_dry = _run(scratch / "few", FEW_FILES, hardware)
    many_seconds, many_peak, many_dry = _run(scratch / "many", MANY_FILES, hardware)
    work = f"{MANY_FILES:,} JPEG files at 224 pixels"
    against = f"{FEW_FILES:,}"
    detail = f"{many_peak:.2f} GB against {few_peak:.2f} GB"
    yield Figure(f"Memory for {work}", against, [many_peak / few_peak], at_most=1.1, detail=detail)
    detail = f"{many_seconds:.0f} s against {few_seconds:.0f} s"
    ratio = many_seconds / few_seconds
    yield Figure(f"Time for {work}", against, [ratio], at_most=10, detail=detail)
    detail = f"{many_dry:.1f} s against {few_dry:.1f} s"
    yield Figure("A dry run with another `--unknown`", against, [many_dry / few_dry], detail=detail)
