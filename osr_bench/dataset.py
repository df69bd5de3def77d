"""The data set contract."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from osr_bench.core.convention import Convention as Convention
from osr_bench.core.files import digest_of
from osr_bench.errors import UsageError
from osr_bench.samples import BY_SHAPE, settled_kind
from osr_bench.samples.crops import Fit as Fit
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows as Rows

Array = NDArray[Any]


@dataclass(frozen=True)
class Samples:
    """Samples in memory, or mapped into it.

    Attributes:
        x: uint8 images (n, height, width, channels) or float32 vectors (n, features).
        y: Class indices. Unknown sets need none.
        identity: A digest that stands for the content where decoders differ, as JPEG's do.
    """

    x: Array
    y: Array | None = None
    identity: str | None = None

    def digest(self) -> str:
        return self.identity or Rows.of(self.x).digest(self.y)


@dataclass(frozen=True)
class Lazy:
    """A `Part.load` whose labels can be had without its samples, and its samples a few at a time.

    Attributes:
        rows: Returns the samples.
        labels: Returns their class indices, or None.
    """

    rows: Callable[[], Rows]
    labels: Callable[[], Array | None] = lambda: None

    def __call__(self) -> Samples:
        return Samples(self.rows().whole(), self.labels())


@dataclass(frozen=True)
class Part:
    """Samples that can be identified without being read.

    Attributes:
        digest: Identifies the content. It is part of a run's key.
        count: The number of samples.
        load: Reads them.
        preprocessing: What was done to them, in words, for the record.
        family: A digest that this part shares across the splits of one protocol.
        class_names: Gives the name of each unknown sample's class. `named` sets it.
        groups: Gives an integer for each sample. Samples with the same integer, such as the
            photographs of one patient, stay on one side of every split. By default, copies do.
    """

    digest: str
    count: int
    load: Callable[[], Samples] = field(repr=False)
    preprocessing: str = "none"
    family: str | None = None
    class_names: Callable[[], Array] | None = field(default=None, repr=False, compare=False)
    groups: Callable[[], Array] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, x: Array, y: Array | None = None, preprocessing: str = "none") -> Part:
        """Make a part of arrays.

        Args:
            x: The samples.
            y: Their class indices, if they are known samples.
            preprocessing: What was done to them, in words.
        """
        load = Lazy(lambda: Rows.of(x), lambda: y)
        return cls(Samples(x, y).digest(), len(x), load, preprocessing)

    def rows(self) -> Rows:
        return self.load.rows() if isinstance(self.load, Lazy) else Rows.of(self.load().x)

    def labels(self) -> Array:
        y = self.load.labels() if isinstance(self.load, Lazy) else self.load().y
        if y is None:
            raise UsageError("The known classes of a data set need labels.")
        return y

    def group_numbers(self) -> Array:
        """Return the result of `groups`, or else numbers that are equal for exact copies."""
        if self.groups:
            return self.groups()
        return np.unique(self.rows().names(), return_inverse=True)[1]

    def named(self, classes: Sequence[str], y: Array | None = None) -> Part:
        """Name the classes of an unknown set, for `per-class` and `openness`. No key changes.

        Args:
            classes: Their names, in the order of their indices.
            y: Each sample's index, if the part has no labels.
        """
        names = np.array(list(classes), str)
        return replace(self, class_names=lambda: names[self.labels() if y is None else y])

    def select(
        self,
        name: str,
        chosen: Callable[[Array], Array],
        count: int,
        relabel: Callable[[Array], Array] = lambda y: y,
    ) -> Part:
        """Make a view of some labelled samples. Unlike `derive`, it never copies them.

        Args:
            name: Identifies the choice.
            chosen: Makes a mask of the wanted samples from the labels of all.
            count: About how many there are.
            relabel: Makes their new labels from their old ones.
        """
        mask = cache(lambda: chosen(self.labels()))
        view = Lazy(lambda: self.rows().take(mask()), cache(lambda: relabel(self.labels()[mask()])))
        load = view if isinstance(self.load, Lazy) else cache(view)
        groups = (lambda: self.group_numbers()[mask()]) if self.groups else None
        return replace(self.derive(name, lambda samples: samples, count), load=load, groups=groups)

    def derive(
        self, name: str, change: Callable[[Samples], Samples], count: int | None = None
    ) -> Part:
        """Make the part that results from a repeatable step, without taking the step yet.

        Args:
            name: Identifies the step, so a changed step needs a new name.
            change: The step.
            count: The number of samples afterwards, if it changes.
        """
        steps = name if self.preprocessing == "none" else f"{self.preprocessing}, {name}"
        load = cache(lambda: change(self.load()))
        family = self.family and digest_of([self.family, name])
        return Part(digest_of([self.digest, name]), count or self.count, load, steps, family)


@dataclass(frozen=True)
class Known:
    """The known classes.

    Without a `validation` part, the harness holds samples out of `train`, or out of `test` if the
    network was trained elsewhere.

    Attributes:
        classes: Their names, in the order of their indices.
        shape: That of one sample.
        train: The labelled training samples.
        test: The labelled test samples.
        mirror: Whether a mirror image keeps its class.
        features: The names of a vector's entries, if they have any.
        validation: Labelled samples that no network has been trained on.
        fit: How a benchmark cuts its photographs. Further images are cut likewise.
        mean: What a benchmark's checkpoints expect to have subtracted from each channel.
        std: What they expect it to be divided by.
        kind: The kind of the samples. By default, three axes mean images and one means vectors.
    """

    classes: tuple[str, ...]
    shape: tuple[int, ...]
    train: Part
    test: Part
    mirror: bool = False
    features: tuple[str, ...] = ()
    validation: Part | None = None
    fit: Fit | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    kind: SampleKind = BY_SHAPE

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", settled_kind(self.shape, self.kind))


@dataclass(frozen=True)
class Download:
    """A published file.

    Attributes:
        name: Its file name.
        urls: Its addresses, which are tried in order.
        checksum: "sha256:HEX" or "md5:HEX". A `Folder`'s archive may have "", if none is published.
        size: In bytes, if that is known.
    """

    name: str
    urls: tuple[str, ...]
    checksum: str
    size: int | None = None

    @classmethod
    def each(
        cls, mirrors: tuple[str, ...], files: Mapping[str, tuple[int, str]]
    ) -> tuple[Download, ...]:
        """Describe files that lie side by side on every mirror.

        Args:
            mirrors: Base addresses, each ending in a slash.
            files: The size and the SHA-256 of each file, by its name.
        """
        return tuple(
            cls(name, tuple(base + name for base in mirrors), f"sha256:{checksum}", size)
            for name, (size, checksum) in files.items()
        )


@dataclass(frozen=True)
class Source:
    """Published files, and how they are decoded, once, into arrays.

    Attributes:
        name: Its name in the `data` commands.
        credit: Its authors.
        licence: Its terms of use.
        downloads: The files.
        members: A regular expression for the end of the wanted paths, archived or not.
        decode: Makes named parts from the content of those paths.
        counts: The number of samples in each part.
        digests: That of each part, where it is known.
        exact: The digests are proven, so other content is refused and not just warned of.
        preprocessing: What `decode` does to the pixels, in words.
        aliases: The names of other archives that hold the members.
    """

    name: str
    credit: str
    licence: str
    downloads: tuple[Download, ...]
    members: str
    decode: Callable[[Mapping[str, bytes]], dict[str, Samples]]
    counts: Mapping[str, int]
    digests: Mapping[str, str] = field(default_factory=dict)
    exact: bool = False
    preprocessing: str = "none"
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Folder:
    """Published files that are read where they lie, as they are too many to decode in advance.

    Attributes:
        name: Its name in the `data` commands.
        credit: Its authors.
        licence: Its terms of use.
        downloads: Its archives, if it can be downloaded.
        endings: `data import` takes a folder whose path ends in one of these.
        holds: A pattern of `Path.glob` that must match inside it.
        into: Where its archives are unpacked, if they do not bring that ending themselves.
    """

    name: str
    credit: str
    licence: str
    downloads: tuple[Download, ...]
    endings: tuple[str, ...]
    holds: str = "*"
    into: str = ""


class Store(Protocol):
    """The data folder, as a data set sees it."""

    def get(self, source: Source) -> Mapping[str, Part]:
        """Return the parts of a source, downloaded first if need be.

        Args:
            source: One of the data set's `sources`.

        Raises:
            Unavailable: It is not on this machine, and cannot be downloaded.
        """

    def folder(self, source: Folder) -> Path:
        """Return where a folder is, downloaded first if need be.

        Args:
            source: One of the data set's `sources`.

        Raises:
            Unavailable: It is not on this machine, and cannot be downloaded.
        """

    def images(
        self,
        root: Path,
        files: Sequence[str],
        labels: Array | None,
        fit: Fit,
        *,
        hashed: bool = True,
    ) -> Part:
        """Make a part that streams from image files, read as plain RGB.

        Args:
            root: A folder.
            files: Their paths within it.
            labels: Their class indices, if they are known samples.
            fit: How they are cut.
            hashed: If false, the files may be absent. Their list then identifies them, and none
                can be read.

        Raises:
            Unavailable: Some of them are missing.
        """


class Dataset(ABC):
    """Known classes, and named sets of unknowns to test against.

    Attributes:
        sources: The published files that it reads.
        unknown_sets: The default columns of its tables.
        extra_unknown_sets: Further ones, which `--unknown` can ask for.
        splits: The number of class splits. Seed s runs split s modulo this.
        split: The present split. The harness sets it before it calls `known` or `unknown`.
        caveat: A sentence that is shown wherever a spread over the splits is.
        resizable: Whether it obeys `image_size`.
        image_size: The side that `--image-size` asks for. The harness sets it, like `split`.
        convention: How its tables are laid out.
        outlier_validation: The name, for `unknown`, of outliers that `--select outliers` tunes on.
        drawn_from: The source that an unknown set was taken from, where its name does not say so.
            Auxiliary outliers from that source have its classes, and are warned of.
        about: What each unknown set is, in a sentence or two, for the leaderboard.
    """

    sources: ClassVar[tuple[Source | Folder, ...]] = ()
    unknown_sets: tuple[str, ...] = ()
    extra_unknown_sets: tuple[str, ...] = ()
    splits: ClassVar[int] = 1
    split: int = 0
    caveat: str | None = None
    resizable: ClassVar[bool] = False
    image_size: int | None = None
    convention: Convention | None = None
    outlier_validation: str | None = None
    drawn_from: ClassVar[Mapping[str, str]] = {}
    about: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def known(self, store: Store) -> Known:
        """Return the known classes with their samples.

        Args:
            store: Gives the parts of `sources`.
        """

    @abstractmethod
    def unknown(self, name: str, store: Store) -> Part:
        """Return one unknown set.

        Args:
            name: One of `unknown_sets` or `extra_unknown_sets`.
            store: Gives the parts of `sources`.
        """
