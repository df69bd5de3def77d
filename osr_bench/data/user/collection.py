"""What every reader of users' data returns, and the rules for class and split names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress

from osr_bench.data.image_files import ImageFiles, as_bytes
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.samples import IMAGES
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
MAX_LABEL = 500  # characters. Arrays of class names are as wide as the longest name.


@dataclass
class Collection:
    """Images or vectors. A label or split that the user did not give is ""."""

    names: list[str] = field(default_factory=list)  # the paths of files; else for messages
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    declared: bool = False  # whether folders or a list of names gave the classes
    ids: dict[str, list[str]] = field(default_factory=dict)  # columns that may group the samples
    group_column: str | None = None  # the one among `ids` that the user has named
    unread: list[str] = field(default_factory=list)  # the columns that gave nothing
    vectors: Rows | None = None  # or images that came as an array
    contents: Iterable[bytes] | None = None  # of images that are no files, until they are packed
    packed: ImageFiles | None = None
    features: tuple[str, ...] = ()
    head: Array | None = None  # of the network whose outputs the vectors are
    layout: str = ""  # how it was read, in words
    doubts: list[str] = field(default_factory=list)
    source: str = ""  # its path
    cache_key: str | None = (
        None  # the key of the cache entry that holds its vectors or packed images
    )

    def add(self, name: str, label: str, split: str = "") -> None:
        if len(label) > MAX_LABEL:
            raise UsageError(f"{name}: the label {too_long(label)}.")
        self.names.append(name)
        self.labels.append(class_name(label))
        self.splits.append(split)

    def extend(self, other: "Collection") -> None:
        """Append what another collection says of its samples, but not the samples themselves."""
        for column in {**self.ids, **other.ids}:
            own = self.ids.setdefault(column, [""] * len(self.names))
            own += other.ids.get(column) or [""] * len(other.names)
        self.names += other.names
        self.labels += other.labels
        self.splits += other.splits
        self.group_column = self.group_column or other.group_column

    def keep(self, mask: Array) -> None:
        """Forget the names, labels, splits and ids of the samples outside a mask."""
        for values in (self.names, self.labels, self.splits, *self.ids.values()):
            values[:] = compress(list(values), mask)

    @property
    def images(self) -> ImageFiles:
        return self.packed or ImageFiles(as_bytes(self.names))

    @property
    def kind(self) -> SampleKind:
        return IMAGES if self.vectors is None else self.vectors.kind

    @property
    def form(self) -> str:
        """The form of the samples in words. Only collections of one form can be joined."""
        return "images" if self.vectors is None else form_of(self.vectors)


def quoted(cell: str) -> str:
    """Return a cell as a message shows it."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def too_long(cell: str) -> str:
    """Return the end of a sentence that refuses a cell for its length."""
    return (
        f"{quoted(cell)} has {len(cell):,} characters, and at most {MAX_LABEL} are allowed. "
        "Shorten it, or look there for a quotation mark that is never closed"
    )


def form_of(samples: Rows) -> str:
    """Describe the samples of an array for a message, as in "vectors of 16"."""
    noun = "arrays" if samples.kind.is_image else "vectors"
    return f"{noun} of {'×'.join(map(str, samples.sample_shape))}"


@lru_cache(1 << 16)
def class_name(text: str) -> str:
    """The same whether macOS decomposed its accents or a spreadsheet added ".0"."""
    text = text.encode(errors="backslashreplace").decode()  # file names need not be Unicode
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", text).strip())


def natural(names: Iterable[str]) -> list[str]:
    """Sorted, with class 9 before class 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
