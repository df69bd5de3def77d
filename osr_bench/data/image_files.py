"""Present image files as samples that are decoded only when they are read."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from osr_bench.core import files
from osr_bench.core.schema import Frozen
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.images import fit_image, read_image, read_plainly
from osr_bench.samples.crops import Fit
from osr_bench.samples.rows import Rows

if TYPE_CHECKING:
    from PIL.Image import Image


def as_bytes(paths: Iterable[str]) -> Array:
    """Return paths as an array that can be indexed, and is far smaller than a list of strings."""
    return np.array([path.encode(errors="surrogatepass") for path in paths], "S")


@dataclass(frozen=True)
class ImageFiles:
    """A list of image files, which lie on the disk or are packed into one file.

    Attributes:
        names: The path of each file, as bytes. For a packed file, the name that messages use.
        pack: The file that holds the bytes of all the files, if they are packed.
        bounds: Where each packed file starts and ends, counted from the end of the pack.
    """

    names: Array
    pack: Path | None = None
    bounds: Array | None = None

    def __len__(self) -> int:
        return len(self.names)

    def name(self, index: int) -> str:
        path: bytes = self.names[index]
        return path.decode(errors="surrogatepass")

    def take(self, rows: Array) -> ImageFiles:
        bounds = None if self.bounds is None else self.bounds[rows]
        return replace(self, names=self.names[rows], bounds=bounds)

    def content(self, index: int) -> bytes:
        try:
            with open(self.pack or self.name(index), "rb") as file:  # noqa: PTH123
                if self.bounds is None:
                    return file.read()
                start, end = self.bounds[index].tolist()
                file.seek(start, os.SEEK_END)
                return file.read(end - start)
        except OSError as error:
            name = self.name(index)
            raise UsageError(f"Cannot read the image {name}: {error.strerror}.") from None

    def signatures(self) -> Array:
        """Return 16 bytes for each file, which change whenever the file changes."""
        pack_signature = files.signature(self.pack) if self.pack else b""

        def signature(index: int) -> bytes:
            if self.pack:
                return b"%d %b" % (index, pack_signature)
            try:
                return files.signature(self.name(index))
            except OSError:
                return b""

        hashes = (
            hashlib.blake2b(signature(index), digest_size=16).digest() for index in range(len(self))
        )
        return np.fromiter(hashes, "S16", len(self))


class Decoding(Frozen):
    """The steps that turn an image file's bytes into a sample.

    Attributes:
        shape: The height, width and channels of the sample.
        fit: How the image is scaled and cut before it is brought to `shape`, if at all.
        window: The 16-bit values that become black and white. None stands for the whole range.
        plain: Whether the image is read as benchmarks read it, and not turned upright and put on
            white.
    """

    shape: tuple[int, ...]
    fit: Fit | None = None
    window: tuple[int, int] | None = None
    plain: bool = False

    def __call__(self, content: bytes | Path, name: str) -> Array:
        if self.plain:
            return self.fitted(read_plainly(content, name))
        return self.fitted(read_image(content, name, self.window))

    def fitted(self, image: Image) -> Array:
        """Return a decoded image as a sample of the right shape."""
        return fit_image(self.fit.applied(image) if self.fit else image, self.shape)

    def __str__(self) -> str:
        steps = ["RGB" if self.plain else "upright, on white"]
        if self.window:
            low, high = self.window
            steps.append(f"values from {low} to {high}")
        if self.fit:
            steps.append(str(self.fit))
        else:
            steps.append(f"bicubic centre fit to {'×'.join(map(str, self.shape))}")
        return ", ".join(steps)


def streamed(images: ImageFiles, decoding: Decoding, hashes: Callable[[], Array]) -> Rows:
    """Return image files as `Rows` that decode each file when it is read.

    `hashes` returns the hash of each file's bytes. The samples are named by these hashes, and not
    by their pixels, which can differ between decoders.
    """
    settings = decoding.model_dump_json(exclude={"fit": {"flexible"}}).encode()

    def read(positions: Array) -> Array:
        x = np.empty((len(positions), *decoding.shape), np.uint8)
        for row, position in enumerate(positions.tolist()):
            x[row] = decoding(images.content(position), images.name(position))
        return x

    def name(positions: Array) -> Array:
        names = (
            hashlib.sha256(settings + file_hash).digest()[:16] for file_hash in hashes()[positions]
        )
        return np.fromiter(names, "S16", len(positions))

    return Rows(read, np.arange(len(images)), decoding.shape, np.dtype(np.uint8), name)
