"""The contract that a data set plugin implements.

Subclass `Dataset`, which returns its samples as `Part`s. `Part.of` makes a part from arrays. If the
samples are published files, describe the files with a `Source` or a `Folder`, and ask the `Store`
for them.
"""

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
    """An array of samples with their labels, held in memory or mapped into it.

    Attributes:
        x: The samples: uint8 images (n, height, width, channels), float32 vectors (n, features),
            or texts (n,) in an array of objects.
        y: The class index of each sample. An unknown set needs no labels.
        identity: A digest to use in place of the arrays' own. Set it if decoders give slightly
            different pixels for the same files, as JPEG decoders do.
    """

    x: Array
    y: Array | None = None
    identity: str | None = None

    def digest(self) -> str:
        """Return `identity` if it is set, and otherwise a hash of the samples and their labels."""
        return self.identity or Rows.of(self.x).digest(self.y)


@dataclass(frozen=True)
class Lazy:
    """A loader for `Part.load` that does not have to read all the samples at once.

    It gives the labels without reading any sample, and reads the samples a few at a time.

    Attributes:
        rows: A function that returns the samples as `Rows`.
        labels: A function that returns the samples' class indices, or None if they have no labels.
    """

    rows: Callable[[], Rows]
    labels: Callable[[], Array | None] = lambda: None

    def __call__(self) -> Samples:
        return Samples(self.rows().whole(), self.labels())


@dataclass(frozen=True)
class Part:
    """A set of samples, such as a training set, that can be identified without being read.

    Attributes:
        digest: A hash that identifies the content. It enters the key of a run.
        count: The number of samples.
        load: A function that reads the samples.
        preprocessing: What was done to the samples, in words, for the record.
        family: A digest that this part shares with its counterparts in the other splits of a
            protocol.
        class_names: A function that returns the name of each unknown sample's class. Set it with
            `named`.
        groups: A function that returns an integer for each sample. Samples with the same integer,
            such as the photographs of one patient, stay on one side of every split. By default,
            only exact copies are kept together.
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
        """Make a part from arrays.

        Args:
            x: The samples.
            y: The class index of each sample, if the samples are of known classes.
            preprocessing: What was done to the samples, in words.
        """
        load = Lazy(lambda: Rows.of(x), lambda: y)
        return cls(Samples(x, y).digest(), len(x), load, preprocessing)

    def rows(self) -> Rows:
        """Return the samples as `Rows`. If `load` is `Lazy`, no sample is read yet."""
        return self.load.rows() if isinstance(self.load, Lazy) else Rows.of(self.load().x)

    def labels(self) -> Array:
        """Return the class index of each sample, or raise `UsageError` if the part has none."""
        y = self.load.labels() if isinstance(self.load, Lazy) else self.load().y
        if y is None:
            raise UsageError("The known classes of a data set need labels.")
        return y

    def group_numbers(self) -> Array:
        """Return the result of `groups`, or by default numbers that are equal for exact copies."""
        if self.groups:
            return self.groups()
        return np.unique(self.rows().names(), return_inverse=True)[1]

    def named(self, classes: Sequence[str], y: Array | None = None) -> Part:
        """Return this unknown set with names for its classes, for `per-class` and `openness`.

        The names change no key.

        Args:
            classes: The names of the classes, in the order of their indices.
            y: The class index of each sample. Give it if the part has no labels.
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
        """Return a view of the samples that are chosen by their labels.

        Unlike `derive`, this function never copies the samples.

        Args:
            name: The name of the selection, which enters the new part's digest.
            chosen: A function that takes all the labels, and returns a mask of the wanted samples.
            count: The approximate number of samples that are chosen.
            relabel: A function that maps the chosen samples' old labels to their new labels.
        """
        mask = cache(lambda: chosen(self.labels()))

        def chosen_rows() -> Rows:
            return self.rows().take(mask())

        @cache
        def chosen_labels() -> Array:
            return relabel(self.labels()[mask()])

        def chosen_groups() -> Array:
            return self.group_numbers()[mask()]

        view = Lazy(chosen_rows, chosen_labels)
        return replace(
            self.derive(name, lambda samples: samples, count),
            load=view if isinstance(self.load, Lazy) else cache(view),
            groups=chosen_groups if self.groups else None,
        )

    def derive(
        self, name: str, change: Callable[[Samples], Samples], count: int | None = None
    ) -> Part:
        """Return the part that results from a repeatable step, which runs when the part is read.

        Args:
            name: The name of the step. It enters the new part's digest, so a changed step needs a
                new name.
            change: The step, as a function from the old samples to the new samples.
            count: The number of samples after the step, if the step changes that number.
        """
        steps = name if self.preprocessing == "none" else f"{self.preprocessing}, {name}"
        load = cache(lambda: change(self.load()))
        family = self.family and digest_of([self.family, name])
        return Part(digest_of([self.digest, name]), count or self.count, load, steps, family)


@dataclass(frozen=True)
class Known:
    """The known classes of a data set, with their labelled samples.

    Without a `validation` part, the harness holds samples out of `train`, or out of `test` if the
    network was trained elsewhere.

    Attributes:
        classes: The names of the classes, in the order of their indices.
        shape: The shape of one sample: (height, width, channels), (features,), or () for a text.
        train: The labelled training samples.
        test: The labelled test samples.
        mirror: Whether an image keeps its class when it is mirrored.
        features: The names of a vector's entries, if the entries have names.
        validation: Labelled samples that no network has been trained on.
        fit: How a benchmark scales and cuts its photographs. Images that a user adds are cut in the
            same way.
        mean: The values that a benchmark's checkpoints expect to be subtracted from the channels.
        std: The values that those checkpoints expect the channels to be divided by afterwards.
        kind: The kind of the samples. By default, it follows from their shape.
        categories: The `features` of table rows that are categories.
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
    categories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", settled_kind(self.shape, self.kind))


@dataclass(frozen=True)
class Download:
    """A published file that the harness can download and check.

    Attributes:
        name: The file's name.
        urls: The file's addresses, fastest first. A slow or failing address is left for the next.
        checksum: The file's checksum, as "sha256:HEX" or "md5:HEX". The archive of a `Folder` may
            have "", if no checksum is published.
        size: The file's size in bytes, if that is known.
    """

    name: str
    urls: tuple[str, ...]
    checksum: str
    size: int | None = None

    @classmethod
    def each(
        cls, mirrors: tuple[str, ...], files: Mapping[str, tuple[int, str]]
    ) -> tuple[Download, ...]:
        """Return a `Download` for each of several files that lie side by side on every mirror.

        Args:
            mirrors: The base addresses, each ending in a slash.
            files: The size and the SHA-256 of each file, by the file's name.
        """
        return tuple(
            cls(name, tuple(base + name for base in mirrors), f"sha256:{checksum}", size)
            for name, (size, checksum) in files.items()
        )


@dataclass(frozen=True)
class Source:
    """A set of published files that the harness decodes once and stores as arrays.

    Attributes:
        name: The source's name in the `data` commands.
        credit: The authors of the data.
        licence: The terms of use.
        downloads: The files to download.
        members: A regular expression that matches the end of each wanted path, in an archive or in
            a folder.
        decode: A function that takes the content of the wanted files, by the matched ends of their
            paths, and returns the samples of each part, by the part's name.
        counts: The number of samples that each part must have.
        digests: The expected digest of each part, where it is known.
        exact: Whether the digests are proven. If so, a copy with other content is refused. If not,
            such a copy gets a warning.
        preprocessing: What `decode` does to the pixels, in words.
        aliases: The names of other archives that hold the wanted files.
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
    """A published folder that is read in place, as its files are too many to decode in advance.

    Attributes:
        name: The folder's name in the `data` commands.
        credit: The authors of the data.
        licence: The terms of use.
        downloads: The archives that hold the folder, if it can be downloaded.
        endings: The possible ends of the folder's path, by which `data import` recognises it.
        holds: A pattern of `Path.glob` that must match something inside the folder.
        into: The subfolder to unpack the archives into, if their own paths lack one of `endings`.
    """

    name: str
    credit: str
    licence: str
    downloads: tuple[Download, ...]
    endings: tuple[str, ...]
    holds: str = "*"
    into: str = ""


class Store(Protocol):
    """The data folder, from which a data set gets its published files."""

    def get(self, source: Source) -> Mapping[str, Part]:
        """Return the parts of a source by name, and download the source first if need be.

        Args:
            source: One of the data set's `sources`.

        Raises:
            Unavailable: The source is not on this machine, and cannot be downloaded.
        """

    def folder(self, source: Folder) -> Path:
        """Return the path of a published folder, and download the folder first if need be.

        Args:
            source: One of the data set's `sources`.

        Raises:
            Unavailable: The folder is not on this machine, and cannot be downloaded.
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
        """Return a part that decodes image files on demand, as plain RGB.

        Args:
            root: The folder that holds the files.
            files: The paths of the files, relative to `root`.
            labels: The class index of each image, if the images are of known classes.
            fit: How the images are scaled and cut.
            hashed: If false, files may be absent. While any file is absent, the list of paths
                identifies the part, and no sample can be read.

        Raises:
            Unavailable: Some of the files are missing.
        """


class Dataset(ABC):
    """The base class of data sets, which have known classes and named sets of unknown samples.

    A subclass must define `known` and `unknown`, and list its unknown sets in `unknown_sets`.

    Attributes:
        sources: The published files that the data set reads.
        unknown_sets: The names of the unknown sets that a run is tested on by default.
        extra_unknown_sets: The names of more unknown sets, which `--unknown` can ask for.
        shifted_sets: The names of the sets of known classes under other conditions, which `--shift`
            can ask for, and which `shifted` returns.
        among_other_classes: The unknown sets that join the undrawn classes under `--known-share`.
        splits: The number of class splits. Seed s runs split s modulo this number.
        split: The present split. The harness sets it before it calls `known` or `unknown`.
        caveat: A sentence that is shown beside every spread over the splits.
        resizable: Whether the data set obeys `image_size`.
        image_size: The side that `--image-size` asks for. The harness sets it, like `split`.
        convention: The layout of the data set's tables.
        outlier_validation: The name under which `unknown` returns the outliers that `--select
            outliers` tunes on.
        drawn_from: The source that each unknown set was taken from, where the set's name does not
            say so. Auxiliary outliers from the same source share the set's classes, and get a
            warning.
        about: A sentence or two that describes each unknown set, for the leaderboard.
    """

    sources: ClassVar[tuple[Source | Folder, ...]] = ()
    unknown_sets: tuple[str, ...] = ()
    extra_unknown_sets: tuple[str, ...] = ()
    shifted_sets: ClassVar[tuple[str, ...]] = ()
    among_other_classes: ClassVar[tuple[str, ...]] = ()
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
            store: The data folder, which gives the content of `sources`.
        """

    @abstractmethod
    def unknown(self, name: str, store: Store) -> Part:
        """Return the samples of one unknown set.

        Args:
            name: One of `unknown_sets` or `extra_unknown_sets`.
            store: The data folder, which gives the content of `sources`.
        """

    def shifted(self, name: str, store: Store) -> Part:
        """Return labelled samples of the known classes under other conditions.

        Args:
            name: One of `shifted_sets`.
            store: The data folder, which gives the content of `sources`.
        """
        raise NotImplementedError
