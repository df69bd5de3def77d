"""A tiny network over many JPEG files at 224 pixels, and over a tenth as many."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import measure
from benchmarks.measure import OSR_BENCH, Figure
from osr_bench.training.hardware import Hardware

FEW, MANY, CLASSES = 20_000, 200_000, 20
NETWORK = """
from torch import nn

def tiny(num_classes):
    pool = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(nn.Conv2d(3, 16, 16, 16), nn.ReLU(), *pool, nn.Linear(16, num_classes))
"""


def _write(folder: Path, count: int) -> None:
    """Smooth pictures of 320×240. A comment makes each of their copies another file."""
    random = np.random.default_rng(0)
    for label in range(CLASSES):
        (folder / f"c{label}").mkdir(parents=True)
        colour, pictures = random.integers(0, 160, 3), []
        for _ in range(50):
            coarse = (colour + random.integers(0, 96, (12, 16, 3))).astype(np.uint8)
            Image.fromarray(coarse).resize((320, 240)).save(file := io.BytesIO(), "JPEG")
            pictures.append(file.getvalue())
        for at in range(count // CLASSES):
            picture, comment = pictures[at % len(pictures)], b"\xff\xfe\x00\x0a%08d" % at
            (folder / f"c{label}/{at}.jpg").write_bytes(picture[:2] + comment + picture[2:])


def _run(folder: Path, count: int, where: Hardware) -> tuple[tuple[float, float], ...]:
    """From cold, and then a dry run with another class held out."""
    import torch

    _write(folder / "images", count)
    (folder / "tiny.py").write_text(NETWORK)
    exec(NETWORK, scope := {})  # type: ignore[var-annotated]
    torch.save(scope["tiny"](CLASSES - 1).state_dict(), folder / "tiny.pt")
    words = (
        *(*OSR_BENCH, "run", "--method", "mahalanobis", "--dataset", folder / "images"),
        *("--backbone", folder / "tiny.py:tiny", "--checkpoint", folder / "tiny.pt"),
        *("--set", "backbone.input_size=224", "--set", "backbone.crop=0.875"),
        *("--device", where.device, "--results", folder / "results", "--unknown"),
    )
    endings = ("c0",), ("c1", "--dry-run")
    return tuple(measure.command(*words, *ending, cache=folder / "cache") for ending in endings)


def streaming(where: Hardware, scratch: Path) -> Iterator[Figure]:
    (few, low), (again, _) = _run(scratch / "few", FEW, where)
    (many, high), (later, _) = _run(scratch / "many", MANY, where)
    work, against = f"{MANY:,} JPEG files at 224 pixels", f"{FEW:,}"
    memory, times = f"{high:.2f} GB against {low:.2f} GB", f"{many:.0f} s against {few:.0f} s"
    yield Figure(f"Memory for {work}", against, [high / low], at_most=1.1, detail=memory)
    yield Figure(f"Time for {work}", against, [many / few], at_most=10, detail=times)
    detail = f"{later:.1f} s against {again:.1f} s"
    yield Figure("A dry run with another `--unknown`", against, [later / again], detail=detail)
