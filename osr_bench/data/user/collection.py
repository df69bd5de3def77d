"""Define what every reader of users' data returns, and how classes and splits are spelt."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress

from osr_bench.data.image_files import ImageFiles, as_bytes
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.samples import IMAGES, TABLE_ROWS, TEXTS
from osr_bench.samples.kind import SampleKind
from osr_bench.samples.rows import Rows

# These are the words that users have for each part.
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
MAX_LABEL = 500  # A label's characters are limited, as an array is as wide as its longest text.


@dataclass
class Collection:
    """A collection is the samples of one source, with what the source says of each.

    Attributes:
        names: Each sample's path if it is a file, and otherwise what messages call it.
        labels: Each sample's class, or "" if the user gave none.
        splits: Each sample's part, or "" if the user gave none.
        declared: Whether folders or a list of names gave the classes.
        ids: The columns that may group the samples, by their names.
        group_column: The column among `ids` that the user has named as the group.
        unread: The names of the columns that gave nothing.
        vectors: The samples, unless they are image files.
        contents: The bytes of images that are not files, until the cache has packed them.
        packed: The images that the cache has packed into one file.
        features: The names of the vectors' features, or of the column of texts.
        categories: The features that are categories.
        words: Every spelling of a category, in any of those features.
        has_gaps: Whether any number is missing.
        head: The last layer of the network whose outputs the vectors are.
        layout: How the source was read, in words.
        doubts: Warnings about the source, for the user.
        source: The path of the source.
        cache_key: The key of the cache entry that holds the vectors or the packed images.
    """

    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    declared: bool = False
    ids: dict[str, list[str]] = field(default_factory=dict)
    group_column: str | None = None
    unread: list[str] = field(default_factory=list)
    vectors: Rows | None = None
    contents: Iterable[bytes] | None = None
    packed: ImageFiles | None = None
    features: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    words: list[str] = field(default_factory=list)
    has_gaps: bool = False
    head: Array | None = None
    layout: str = ""
    doubts: list[str] = field(default_factory=list)
    source: str = ""
    cache_key: str | None = None

    def add(self, name: str, label: str, split: str = "") -> None:
        """Append the name, the label and the split of one sample."""
        if len(label) > MAX_LABEL:
            raise UsageError(f"{name}: the label {too_long(label)}.")
        self.names.append(name)
        self.labels.append(class_name(label))
        self.splits.append(split)

    def extend(self, other: "Collection") -> None:
        """Append what another collection says of its samples, but not the samples themselves."""
        for column in {**self.ids, **other.ids}:
            ids = self.ids.setdefault(column, [""] * len(self.names))
            ids += other.ids_in(column)
        self.names += other.names
        self.labels += other.labels
        self.splits += other.splits
        self.group_column = self.group_column or other.group_column

    def keep(self, mask: Array) -> None:
        """Forget the names, labels, splits and ids of the samples outside a mask."""
        for values in (self.names, self.labels, self.splits, *self.ids.values()):
            values[:] = compress(list(values), mask)

    def ids_in(self, column: str) -> list[str]:
        """Return each sample's id in a column, or "" for each if there is no such column."""
        return self.ids.get(column) or [""] * len(self.names)

    def first_of_class(self, label: str) -> str:
        """Return the name of the first sample that has this label."""
        return self.names[self.labels.index(label)]

    @property
    def images(self) -> ImageFiles:
        return self.packed or ImageFiles(as_bytes(self.names))

    @property
    def kind(self) -> SampleKind:
        if self.categories or self.has_gaps:
            return TABLE_ROWS
        return IMAGES if self.vectors is None else self.vectors.kind

    @property
    def form(self) -> str:
        """Describe the form of the samples in words. Only collections of one form can be joined."""
        return "images" if self.vectors is None else form_of(self.vectors)


def distinct_labels(collections: Iterable[Collection]) -> set[str]:
    return {label for collection in collections for label in collection.labels}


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
    if samples.kind == TEXTS:
        return TEXTS.name
    noun = "arrays" if samples.kind.is_image else "vectors"
    return f"{noun} of {'×'.join(map(str, samples.sample_shape))}"


@lru_cache(1 << 16)
def class_name(text: str) -> str:
    """Spell a label in one way, even if macOS split its accents or a spreadsheet added ".0"."""
    text = text.encode(errors="backslashreplace").decode()  # File names need not be Unicode.
    text = unicodedata.normalize("NFC", text).strip()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def natural_sorted(names: Iterable[str]) -> list[str]:
    """Sort names so that class 9 comes before class 10."""

    def with_padded_numbers(name: str) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), name)

    return sorted(names, key=lambda name: (with_padded_numbers(name), name))
