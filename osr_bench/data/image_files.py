"""Image files as samples that are decoded when they are read."""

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
    """Files on disk, or their bytes packed into one file.

    Attributes:
        names: As bytes: their paths, or if they are packed, what to call them.
        bounds: For packed ones, where each starts and ends, counted from the pack's end.
    """

    names: Array
    pack: Path | None = None
    bounds: Array | None = None

    def __len__(self) -> int:
        return len(self.names)

    def name(self, at: int) -> str:
        path: bytes = self.names[at]
        return path.decode(errors="surrogatepass")

    def take(self, rows: Array) -> ImageFiles:
        bounds = None if self.bounds is None else self.bounds[rows]
        return replace(self, names=self.names[rows], bounds=bounds)

    def content(self, at: int) -> bytes:
        try:
            with open(self.pack or self.name(at), "rb") as file:  # noqa: PTH123
                if self.bounds is None:
                    return file.read()
                start, end = self.bounds[at].tolist()
                file.seek(start, os.SEEK_END)
                return file.read(end - start)
        except OSError as error:
            raise UsageError(f"Cannot read the image {self.name(at)}: {error.strerror}.") from None

    def signatures(self) -> Array:
        """Each changes when its file does."""

        packed = files.signature(self.pack) if self.pack else b""

        def of(at: int) -> bytes:
            if self.pack:
                return b"%d %b" % (at, packed)
            try:
                return files.signature(self.name(at))
            except OSError:
                return b""

        hashes = (hashlib.blake2b(of(at), digest_size=16).digest() for at in range(len(self)))
        return np.fromiter(hashes, "S16", len(self))


class Decoding(Frozen):
    """From a file's bytes to a sample.

    Attributes:
        window: The 16-bit values that become black and white. None is their whole range.
        plain: Read it as benchmarks do, and not upright and on white.
    """

    shape: tuple[int, ...]
    fit: Fit | None = None
    window: tuple[int, int] | None = None
    plain: bool = False

    def __call__(self, content: bytes | Path, name: str) -> Array:
        return self.fitted(
            read_plainly(content, name) if self.plain else read_image(content, name, self.window)
        )

    def fitted(self, image: Image) -> Array:
        return fit_image(self.fit.applied(image) if self.fit else image, self.shape)

    def __str__(self) -> str:
        steps = ["RGB" if self.plain else "upright, on white"]
        steps += ["values from {} to {}".format(*self.window)] if self.window else []
        usual = f"bicubic centre fit to {'×'.join(map(str, self.shape))}"
        return ", ".join([*steps, str(self.fit or usual)])


def streamed(images: ImageFiles, decoding: Decoding, hashes: Callable[[], Array]) -> Rows:
    """`hashes` gives those of the files' bytes, which name a sample whatever the decoder."""
    how = decoding.model_dump_json(exclude={"fit": {"flexible"}}).encode()

    def read(positions: Array) -> Array:
        x = np.empty((len(positions), *decoding.shape), np.uint8)
        for row, at in enumerate(positions.tolist()):
            x[row] = decoding(images.content(at), images.name(at))
        return x

    def name(positions: Array) -> Array:
        named = (hashlib.sha256(how + one).digest()[:16] for one in hashes()[positions])
        return np.fromiter(named, "S16", len(positions))

    return Rows(read, np.arange(len(images)), decoding.shape, np.dtype(np.uint8), name)
