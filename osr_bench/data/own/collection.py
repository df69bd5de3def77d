"""What every reader of users' data returns, and the rules for class and split names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from osr_bench.dataset import Array

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass
class Collection:
    """Image files or vectors. A label or split that the user did not give is ""."""

    names: list[str] = field(default_factory=list)  # for messages
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    vectors: Array | None = None  # or images that came as an array
    features: tuple[str, ...] = ()
    head: Array | None = None  # of the network whose outputs the vectors are

    def add(self, name: str, label: str, split: str, file: Path | None = None) -> None:
        self.names.append(name)
        self.labels.append(class_name(label))
        self.splits.append(split)
        if file:
            self.files.append(file)


def class_name(text: str) -> str:
    """The same whether macOS decomposed its accents or a spreadsheet added ".0"."""
    text = text.encode(errors="backslashreplace").decode()  # file names need not be Unicode
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", text).strip())


def natural(names: Iterable[str]) -> list[str]:
    """Sorted, with class 9 before class 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
