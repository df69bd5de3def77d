"""The data set contract."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from osr_bench.files import digest_of

Array = NDArray[Any]


@dataclass(frozen=True)
class Samples:
    x: Array  # uint8 images (n, height, width, channels) or float32 vectors (n, features)
    y: Array | None = None  # class indices; unknown sets need none
    identity: str | None = None  # stands for the content where decoders differ, as JPEG's do

    def digest(self) -> str:
        if self.identity:
            return self.identity
        content = hashlib.sha256(repr((self.x.shape, self.x.dtype.name)).encode())
        content.update(np.ascontiguousarray(self.x).data)
        if self.y is not None:
            content.update(np.ascontiguousarray(self.y, "<i8").data)
        return content.hexdigest()[:24]


@dataclass(frozen=True)
class Part:
    """Samples that can be identified without being read."""

    digest: str
    count: int
    load: Callable[[], Samples] = field(repr=False)
    preprocessing: str = "none"
    family: str | None = None  # shared by this part of every split of one protocol

    @classmethod
    def of(cls, x: Array, y: Array | None = None, preprocessing: str = "none") -> Part:
        samples = Samples(x, y)
        return cls(samples.digest(), len(x), lambda: samples, preprocessing)

    def derive(
        self, name: str, change: Callable[[Samples], Samples], count: int | None = None
    ) -> Part:
        """The result of a repeatable step. `name` identifies it: a new step needs a new name."""
        steps = name if self.preprocessing == "none" else f"{self.preprocessing}, {name}"
        load = cache(lambda: change(self.load()))
        family = self.family and digest_of([self.family, name])
        return Part(digest_of([self.digest, name]), count or self.count, load, steps, family)


@dataclass(frozen=True)
class Known:
    """The known classes. The harness takes its validation samples from `train`."""

    classes: tuple[str, ...]
    shape: tuple[int, ...]  # of one sample
    train: Part
    test: Part
    mirror: bool = False  # whether a mirror image keeps its class
    features: tuple[str, ...] = ()  # names of a vector's entries, if they have any


@dataclass(frozen=True)
class Download:
    name: str
    urls: tuple[str, ...]  # tried in order
    checksum: str  # "sha256:HEX" or "md5:HEX"
    size: int | None = None

    @classmethod
    def each(
        cls, mirrors: tuple[str, ...], files: Mapping[str, tuple[int, str]]
    ) -> tuple[Download, ...]:
        """Files that lie side by side on every mirror, each with its size and SHA-256."""
        return tuple(
            cls(name, tuple(base + name for base in mirrors), f"sha256:{checksum}", size)
            for name, (size, checksum) in files.items()
        )


@dataclass(frozen=True)
class Source:
    """Published files, and how they are decoded, once, into arrays."""

    name: str
    credit: str
    licence: str
    downloads: tuple[Download, ...]
    members: str  # a regular expression for the end of the wanted paths, archived or not
    decode: Callable[[Mapping[str, bytes]], dict[str, Samples]]  # from those paths' content
    counts: Mapping[str, int]  # samples in each part
    digests: Mapping[str, str] = field(default_factory=dict)  # of each part, where known
    exact: bool = False  # the digests are proven, so other content is refused, not warned of
    preprocessing: str = "none"  # what `decode` does to the pixels
    aliases: tuple[str, ...] = ()  # names of other archives that hold the members


class Store(Protocol):
    def get(self, source: Source) -> Mapping[str, Part]:
        """The parts of a source, downloaded first if need be. Raises `Unavailable`."""


class Dataset(ABC):
    """Known classes, and named sets of unknowns to test against."""

    sources: ClassVar[tuple[Source, ...]] = ()
    unknown_sets: tuple[str, ...] = ()  # the default columns
    extra_unknown_sets: tuple[str, ...] = ()  # further ones for `--unknown`
    splits: ClassVar[int] = 1  # of a class-split protocol; seed s runs split s modulo this
    split: int = 0  # the harness sets it before it calls `known` or `unknown`
    caveat: str | None = None  # shown wherever a spread over the splits is

    @abstractmethod
    def known(self, store: Store) -> Known: ...

    @abstractmethod
    def unknown(self, name: str, store: Store) -> Part: ...
