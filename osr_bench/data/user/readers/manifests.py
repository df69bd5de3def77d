"""Files that list images: tables of paths or of ids, and lines of `path label`."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path, PureWindowsPath

from osr_bench.data import archives
from osr_bench.data.user.collection import Collection, class_name, quoted
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import columns, side_columns, tables
from osr_bench.errors import UsageError
from osr_bench.images import SUFFIXES, is_image

LIST_SUFFIXES = (".txt", ".lst", ".list")
_ENDING = "|".join(suffix[1:] for suffix in SUFFIXES)
_LINE = re.compile(rf'"?(.+?\.(?:{_ENDING}))"?(?:(?:\s*[,;|]\s*|\s+)"?(.*?)"?)?', re.IGNORECASE)


@dataclass(frozen=True)
class Listing:
    """A file that lists images.

    Attributes:
        entries: Yields each image's file and label. Its argument says whether labels are needed.
        layout: How the file is read, in words.
        table: The table, if the file is one.
        path_at: The place of the table's column that names the images.
    """

    entries: Callable[[bool], Iterator[tuple[str, str]]]
    layout: str
    table: tables.CsvFile | None = None
    path_at: int | None = None

    @property
    def has_labels(self) -> bool:
        return self.table is None or self.table.label_at(labelled=True) is not None

    def read(self, *, labelled: bool) -> Collection:
        found = Collection(layout=self.layout)
        for file, label in self.entries(labelled):
            found.add(file, label)
        if (table := self.table) is None:
            return found
        used = self.path_at, table.label_at(labelled=labelled)
        others = side_columns.of_table(
            table, [at for at in range(len(table.header)) if at not in used]
        )

        def place(row: int) -> str:
            return f"{table.path}, line {next(islice(table.rows(), row, None))[0]}"

        if labelled:
            side_columns.account(found, others, table.named, str(table.path), place)
        else:
            side_columns.note_unread(found, list(others))
        return found


def find(path: Path, hints: Hints) -> Listing | None:
    """None if the file lists no images, and so must hold vectors."""
    if path.suffix.lower() not in (*tables.SUFFIXES, *LIST_SUFFIXES):
        return None
    folder, named = Path(hints.images or path.parent), hints.columns
    paths = (named.path,) if named.path else tables.PATH
    if table := tables.CsvFile.find(path, lambda header: not set(header).isdisjoint(paths), named):
        if (at := table.column(paths)) is not None:
            return _of_table(table, at, folder, _beside(path, hints))
    elif path.suffix.lower() in LIST_SUFFIXES:
        top = islice(tables.lines(path), tables.HEADER_WITHIN)
        if first := next((line for line, text in top if _LINE.fullmatch(text)), 0):
            return Listing(partial(_lines, path, first, folder), "lines of path and label")
    return _of_ids(path, hints)


def locate(text: str, folder: Path) -> str | None:
    """A Windows path with a drive is looked for from the folder's own name onwards."""
    if os.path.isfile(plain := os.path.join(folder, text)):  # noqa: PTH113, PTH118  # far faster
        return plain
    options = [text, text.replace("\\", "/")]
    windows = PureWindowsPath(text)
    if windows.drive and folder.name in windows.parts:
        options.append("/".join(windows.parts[windows.parts.index(folder.name) + 1 :]))
    for option in options:
        for spelling in (option, *(unicodedata.normalize(form, option) for form in ("NFC", "NFD"))):
            if os.path.isfile(folder / spelling):  # noqa: PTH113  # it never raises
                return str(folder / spelling)
    return None


def _lines(path: Path, first: int, folder: Path, labelled: bool) -> Iterator[tuple[str, str]]:
    for line, text in tables.lines(path):
        if line < first or not text.strip(",;| \t"):
            continue
        place = f"{path}, line {line}"
        if not (match := _LINE.fullmatch(text)):
            raise UsageError(f"{place}: {text[:80]!r} does not start with the path of an image.")
        if (file := locate(match[1], folder)) is None:
            raise UsageError(f"{place}: {_absent(match[1], folder)}.")
        label = match[2] or ""
        if labelled and (not label or re.search(r"[,;|\t]|^[-\d.]+( +[-\d.]+)+$", label)):
            raise UsageError(f"{place}: give one label after the path, not {quoted(label)}.")
        yield file, label


def _absent(text: str, folder: Path) -> str:
    return (
        f"there is no image {text[:300]!r} (paths count from {folder}; a TOML file names another "
        'folder as images = "…")'
    )


def _beside(path: Path, hints: Hints) -> Path | None:
    """The folder of a table's images, by the names that Kaggle's competitions give it."""
    if hints.images:
        return Path(hints.images)
    names = path.stem, f"{path.stem}_images", "images", "train"
    return next((path.parent / name for name in names if (path.parent / name).is_dir()), None)


def _by_id(folder: Path) -> dict[str, str | None]:
    """Each image by its name, with and without its ending. None stands for several."""
    found: dict[str, str | None] = {}
    for file in filter(is_image, archives.file_names(folder)):
        name = unicodedata.normalize("NFC", os.path.basename(file))  # noqa: PTH119
        for key in (name, name.rpartition(".")[0]):
            found[key] = None if key in found else file
    return found


def _of_ids(path: Path, hints: Hints) -> Listing | None:
    """Only if the first id names an image. Numbers beside the ids could as well be the samples."""
    if hints.columns.features or (folder := _beside(path, hints)) is None:
        return None
    table = tables.CsvFile.find(path, lambda row: any(map(columns.is_id, row)), hints.columns)
    if table is None or (first := next(table.rows(), None)) is None:
        return None
    images, cells = _by_id(folder), first[1]
    ids = [at for at, name in enumerate(table.header) if columns.is_id(name)]
    if (at := next((at for at in ids if class_name(cells[at]) in images), None)) is None:
        return _of_table(table, ids[0], folder, folder) if hints.images else None
    roles = {*ids, *columns.role_columns(table)}
    others = [cell for place, cell in enumerate(cells) if place not in roles]
    if not hints.images and others and all(map(tables.is_number, others)):
        raise UsageError(
            f"{path} has columns of numbers, and its {table.header[at]!r} names images in "
            f'{folder}. In a TOML file, choose images = "{folder.name}", or list the features '
            "under [columns]."
        )
    return _of_table(table, at, folder, folder)


def _of_table(table: tables.CsvFile, at: int, folder: Path, beside: Path | None) -> Listing:
    def entries(labelled: bool) -> Iterator[tuple[str, str]]:
        if labelled and label_at is None:
            raise UsageError(
                f"{table.path} lists images but has no `label` column. In a TOML file, name it "
                "under [columns]."
            )
        label_of = table.label_reader(labelled=labelled)
        images = cache(lambda: _by_id(beside) if beside else {})
        for line, cells in table.rows():
            text = class_name(cells[at])
            if (file := locate(cells[at], folder) or images().get(text)) is None:
                several = f"several images in {beside} are called {text!r}"
                raise table.error(line, several if text in images() else _absent(text, folder))
            yield file, label_of((line, cells))

    label_at = table.label_at(labelled=True)
    layout = f"images from the column {table.header[at]}"
    if label_at is not None:
        layout += f", labels from {table.header[label_at]}"
    return Listing(entries, layout, table, at)
