"""What every reader of users' data returns, and the rules for class and split names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from osr_bench.data.image_files import ImageFiles
from osr_bench.data.shelf import as_bytes
from osr_bench.dataset import Array
from osr_bench.rows import Rows

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Entry(NamedTuple):
    """One line of a list of images."""

    file: str
    label: str = ""
    split: str = ""


@dataclass
class Collection:
    """Images or vectors. A label or split that the user did not give is ""."""

    names: list[str] = field(default_factory=list)  # the paths of files; else for messages
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    vectors: Rows | None = None  # or images that came as an array
    contents: Iterable[bytes] | None = None  # of images that are no files, until they are packed
    packed: ImageFiles | None = None
    features: tuple[str, ...] = ()
    head: Array | None = None  # of the network whose outputs the vectors are
    layout: str = ""  # how it was read, in words
    doubts: list[str] = field(default_factory=list)
    source: str = ""  # its path
    shelf: str | None = None  # the key of the cache entry that holds its vectors or packed images

    @classmethod
    def of(cls, entries: Iterable[Entry], layout: str) -> "Collection":
        found = cls(layout=layout)
        for entry in entries:
            found.add(*entry)
        return found

    def add(self, name: str, label: str, split: str) -> None:
        self.names.append(name)
        self.labels.append(class_name(label))
        self.splits.append(split)

    @property
    def images(self) -> ImageFiles:
        return self.packed or ImageFiles(as_bytes(self.names))

    @property
    def kind(self) -> str:
        return "images" if self.vectors is None else kind_of(self.vectors.sample_shape)


def kind_of(shape: tuple[int, ...]) -> str:
    return f"{'vectors' if len(shape) == 1 else 'arrays'} of {'×'.join(map(str, shape))}"


@lru_cache(1 << 16)
def class_name(text: str) -> str:
    """The same whether macOS decomposed its accents or a spreadsheet added ".0"."""
    text = text.encode(errors="backslashreplace").decode()  # file names need not be Unicode
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", text).strip())


def natural(names: Iterable[str]) -> list[str]:
    """Sorted, with class 9 before class 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
