"""Bring a user's images to one shape, chosen from the known classes' training images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from osr_bench import progress
from osr_bench.crops import Fit
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import fit_image, read_image, upright_size

MAX_DEFAULT_SIDE = 64
MAX_BYTES = 16 * 10**9


@dataclass(frozen=True)
class Decoded:
    x: Array
    fit: Fit | None = None  # the backbone's, if it was used
    shrunk_from: int = 0  # the usual shorter side, if the default size is below it


def decode(
    files: Sequence[Path], names: Sequence[str], deciding: Array, side: int | None, fit: Fit | None
) -> Decoded:
    """`deciding` marks the images whose sizes and colours choose the shape.

    Small images of one size keep it, even under `fit`: the network enlarges a batch at a time.
    """
    shrunk_from = 0
    if side:
        size = side, side
        fit = fit.at(side) if fit else None
    else:
        sizes = [upright_size(files[i], names[i]) for i in np.flatnonzero(deciding).tolist()]
        usual = int(np.median([min(size) for size in sizes]))
        if len(set(sizes)) == 1 and min(sizes[0]) >= 4 and max(sizes[0]) <= MAX_DEFAULT_SIDE:
            size, fit = sizes[0], None
        else:
            side = fit.size if fit else min(max(usual, 4), MAX_DEFAULT_SIDE)
            size, shrunk_from = (side, side), usual * (not fit and usual > side)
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
            image = read_image(file, name)
            x[index] = fit_image(fit.applied(image) if fit else image, shape)
            colour = colour or (
                deciding[index] and bool((x[index, ..., 1:] != x[index, ..., :1]).any())
            )
            advance(1)
    if not colour:
        x = np.stack([fit_image(Image.fromarray(image), (*size, 1)) for image in x])
    return Decoded(x, fit, shrunk_from)
