"""Bring a user's images to one shape, chosen from the known classes' training images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from osr_bench import progress
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import fit_image, read_image, upright_size

MAX_DEFAULT_SIDE = 64
MAX_BYTES = 16 * 10**9


def decode(files: Sequence[Path], names: Sequence[str], deciding: Array, side: int | None) -> Array:
    """`deciding` marks the images whose sizes and colours choose the shape."""
    size = (
        (side, side)
        if side
        else _usual([upright_size(files[i], names[i]) for i in np.flatnonzero(deciding).tolist()])
    )
    shape = (*size, 3)
    if len(files) * int(np.prod(shape)) > MAX_BYTES:
        raise UsageError(
            f"{len(files):,} images of {size[0]}×{size[1]} exceed {MAX_BYTES // 10**9} GB. "
            "Choose a smaller --image-size."
        )
    x = np.empty((len(files), *shape), np.uint8)
    colour = False
    with progress.track("reading images", len(files)) as advance:
        for index, (file, name) in enumerate(zip(files, names, strict=True)):
            x[index] = fit_image(read_image(file, name), shape)
            colour = colour or (
                deciding[index] and bool((x[index, ..., 1:] != x[index, ..., :1]).any())
            )
            advance(1)
    return x if colour else np.stack([fit_image(Image.fromarray(image), (*size, 1)) for image in x])


def _usual(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    if len(set(sizes)) == 1 and min(sizes[0]) >= 4 and max(sizes[0]) <= MAX_DEFAULT_SIDE:
        return sizes[0]
    side = int(np.clip(np.median([min(size) for size in sizes]), 4, MAX_DEFAULT_SIDE))
    return side, side
