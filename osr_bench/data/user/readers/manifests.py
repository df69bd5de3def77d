"""Read files that list images: tables of paths or of ids, and lines of `path label`."""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path, PureWindowsPath

import numpy as np

from osr_bench.data import archives
from osr_bench.data.user.collection import Collection, class_name, quoted
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import columns, one_hot, side_columns, tables, text_files
from osr_bench.errors import UsageError
from osr_bench.images import SUFFIXES, is_image

LIST_SUFFIXES = (".txt", ".lst", ".list")
_ENDING = "|".join(suffix[1:] for suffix in SUFFIXES)
# A line is an image's path, and then perhaps a separator and a label. Either may be quoted.
_LINE = re.compile(rf'"?(.+?\.(?:{_ENDING}))"?(?:(?:\s*[,;|]\s*|\s+)"?(.*?)"?)?', re.IGNORECASE)
_SEVERAL_LABELS = re.compile(r"[,;|\t]|^[-\d.]+( +[-\d.]+)+$")


@dataclass(frozen=True)
class LineListing:
    """This is a text file with an image's path, and perhaps its label, on each line.

    Attributes:
        path: The text file.
        first_line: The number of the first line that lists an image. A title may stand above it.
        folder: The folder that the listed paths count from.
    """

    path: Path
    first_line: int
    folder: Path

    @property
    def has_labels(self) -> bool:
        """Return True, as this file has no header. `entries` refuses a line without a label."""
        return True

    def entries(self, *, labelled: bool) -> Iterator[tuple[str, str]]:
        """Yield each image's file and label. If `labelled`, every image needs a label."""
        for line, text in text_files.lines(self.path):
            if line < self.first_line or not text.strip(",;| \t"):
                continue
            place = f"{self.path}, line {line}"
            match = _LINE.fullmatch(text)
            if not match:
                raise UsageError(
                    f"{place}: {text[:80]!r} does not start with the path of an image."
                )
            file = locate(match[1], self.folder)
            if file is None:
                raise UsageError(f"{place}: {_no_such_image(match[1], self.folder)}.")
            label = match[2] or ""
            if labelled and (not label or _SEVERAL_LABELS.search(label)):
                raise UsageError(f"{place}: give one label after the path, not {quoted(label)}.")
            yield file, label

    def read(self, *, labelled: bool) -> Collection:
        collection = Collection(layout="lines of path and label")
        for file, label in self.entries(labelled=labelled):
            collection.add(file, label)
        return collection


@dataclass(frozen=True)
class TableListing:
    """This is a table that names an image in each row, by its path or by its id.

    Attributes:
        table: The table.
        image_index: The index of the column that names the images.
        label_index: The index of the column of labels, if the table has such a column.
        folder: The folder that the listed paths count from.
        id_folder: The folder in which ids are looked up, if there is such a folder.
    """

    table: tables.CsvFile
    image_index: int
    label_index: int | None
    folder: Path
    id_folder: Path | None

    @property
    def has_labels(self) -> bool:
        return self.label_index is not None or bool(self.class_indices)

    @cached_property
    def class_indices(self) -> list[int]:
        """Return the columns that have a 0 or a 1 for each class, if the labels are given so."""
        table, roles = self.table, self.table.roles
        if roles.one_hot:
            return table.one_hot_indices()
        if self.label_index is not None or roles.label:
            return []
        others = {self.image_index, *columns.role_columns(table)}
        indices = [
            index
            for index, (name, cell) in enumerate(zip(table.header, table.first_row(), strict=False))
            if index not in others
            and name not in roles.ignore
            and not (columns.is_row_number(name) or math.isnan(one_hot.flag_of(cell)))
        ]
        return indices if len(indices) > 1 else []

    def _label_reader(self, *, labelled: bool) -> Callable[[int, list[str]], str]:
        if not (labelled and self.class_indices):
            return self.table.label_reader(labelled=labelled)
        names = self.table.header_as_written()

        def label_of(line: int, cells: list[str]) -> str:
            flags = np.array([[one_hot.flag_of(cells[index]) for index in self.class_indices]])
            (place,) = one_hot.indices(flags, lambda _: f"{self.table.path}, line {line}")
            return str(names[self.class_indices[place]])

        return label_of

    def entries(self, *, labelled: bool) -> Iterator[tuple[str, str]]:
        """Yield each image's file and label. If `labelled`, every image needs a label."""
        table = self.table
        if labelled and not self.has_labels:
            raise UsageError(
                f"{table.path} lists images but has no `label` column. In a TOML file, name it "
                "under [columns]."
            )
        label_of = self._label_reader(labelled=labelled)

        @cache  # The folder is searched only if a cell is no path.
        def images_by_id() -> dict[str, str | None]:
            return _images_by_id(self.id_folder) if self.id_folder else {}

        for line, cells in table.rows():
            image_id = class_name(cells[self.image_index])
            file = locate(cells[self.image_index], self.folder) or images_by_id().get(image_id)
            if file is not None:
                yield file, label_of(line, cells)
            elif image_id in images_by_id():
                cause = f"several images in {self.id_folder} are called {image_id!r}"
                raise table.error(line, cause)
            else:
                raise table.error(line, _no_such_image(image_id, self.folder))

    def read(self, *, labelled: bool) -> Collection:
        """Read the images' files and labels, and give the table's other columns their roles."""
        table = self.table
        collection = Collection(layout=f"images from the column {table.header[self.image_index]}")
        if self.label_index is not None:
            collection.layout += f", labels from {table.header[self.label_index]}"
        used = {self.image_index, table.label_index(labelled=labelled)}
        if labelled and self.class_indices:
            collection.layout += f", labels from {len(self.class_indices)} one-hot columns"
            collection.declared = True
            used.update(self.class_indices)
        for file, label in self.entries(labelled=labelled):
            collection.add(file, label)
        unused = [index for index in range(len(table.header)) if index not in used]
        others = side_columns.from_table(table, unused)
        if labelled:
            side_columns.assign_roles(
                collection, others, table.roles, str(table.path), self._place_of
            )
        else:
            side_columns.note_unread(collection, list(others))
        return collection

    def _place_of(self, row: int) -> str:
        line, _ = next(islice(self.table.rows(), row, None))
        return f"{self.table.path}, line {line}"


def find(path: Path, hints: Hints) -> LineListing | TableListing | None:
    """Return a file as a listing of images, or None if it lists none and so must hold vectors."""
    if text_files.suffix_of(path) not in (*tables.SUFFIXES, *LIST_SUFFIXES):
        return None
    if hints.texts or hints.categories is not None or hints.columns.text:
        return None
    folder = Path(hints.images or path.parent)
    roles = hints.columns
    path_names = (roles.path,) if roles.path else tables.PATH
    table = tables.CsvFile.find(path, lambda header: not set(header).isdisjoint(path_names), roles)
    if table and _is_a_row_of_data(table):
        return None
    if table:
        index = table.index_of(path_names)
        if index is not None:
            return _table_listing(table, index, folder, _id_folder(path, hints))
    elif path.suffix.lower() in LIST_SUFFIXES and not tables.table_of_texts(path, roles):
        for line, text in islice(text_files.lines(path), tables.HEADER_WITHIN):
            if _LINE.fullmatch(text):
                return LineListing(path, line, folder)
    return _find_table_of_ids(path, hints)


def _is_a_row_of_data(table: tables.CsvFile) -> bool:
    """Return whether a header has only a word such as "image", below a real header with labels."""
    if not table.header_line or table.label_index(labelled=True) is not None:
        return False

    def names_labels(row: list[str]) -> bool:
        return sum(map(bool, row)) > 1 and not set(row).isdisjoint(table.roles.labels)

    return bool(tables.CsvFile.find(table.path, names_labels, table.roles, table.header_line - 1))


def locate(text: str, folder: Path) -> str | None:
    """Return the file that a listed path names, counting from `folder`, or None if there is none.

    A Windows path with a drive is looked for from the folder's own name onwards.
    """
    as_written = os.path.join(folder, text)  # noqa: PTH118  # `os.path` is far faster than `Path`.
    if os.path.isfile(as_written):  # noqa: PTH113
        return as_written
    candidates = [text, text.replace("\\", "/")]
    windows = PureWindowsPath(text)
    if windows.drive and folder.name in windows.parts:
        candidates.append("/".join(windows.parts[windows.parts.index(folder.name) + 1 :]))
    for candidate in candidates:
        composed = unicodedata.normalize("NFC", candidate)
        decomposed = unicodedata.normalize("NFD", candidate)
        for spelling in (candidate, composed, decomposed):
            if os.path.isfile(folder / spelling):  # noqa: PTH113  # Unlike `Path`, it never raises.
                return str(folder / spelling)
    return None


def _table_listing(
    table: tables.CsvFile, image_index: int, folder: Path, id_folder: Path | None
) -> TableListing:
    return TableListing(table, image_index, table.label_index(labelled=True), folder, id_folder)


def _no_such_image(text: str, folder: Path) -> str:
    return (
        f"there is no image {text[:300]!r} (paths count from {folder}; a TOML file names another "
        'folder as images = "…")'
    )


def _id_folder(path: Path, hints: Hints) -> Path | None:
    """Return the folder of a table's images: the user's, or one named as Kaggle would name it."""
    if hints.images:
        return Path(hints.images)
    for name in (path.stem, f"{path.stem}_images", "images", "train"):
        if (path.parent / name).is_dir():
            return path.parent / name
    return None


def _images_by_id(folder: Path) -> dict[str, str | None]:
    """Return each image by its name, with and without its suffix. None stands for several."""
    images: dict[str, str | None] = {}
    for file in filter(is_image, archives.file_names(folder)):
        name = unicodedata.normalize("NFC", os.path.basename(file))  # noqa: PTH119
        for image_id in (name, name.rpartition(".")[0]):
            images[image_id] = None if image_id in images else file
    return images


def _find_table_of_ids(path: Path, hints: Hints) -> TableListing | None:
    """Return a table as a listing of images by their ids, if an id in its first row names an image.

    If the other columns hold only numbers, those could as well be the samples, so the user chooses.
    """
    if hints.columns.features:
        return None
    folder = _id_folder(path, hints)
    if folder is None:
        return None
    table = tables.CsvFile.find(path, lambda row: any(map(columns.is_id, row)), hints.columns)
    if table is None or next(table.rows(), None) is None:
        return None
    images = _images_by_id(folder)
    first_row = table.first_row()
    id_indices = [index for index, name in enumerate(table.header) if columns.is_id(name)]
    image_indices = [index for index in id_indices if class_name(first_row[index]) in images]
    if not image_indices:
        if hints.images:  # The user expects images, so reading will report the missing image.
            return _table_listing(table, id_indices[0], folder, folder)
        return None
    image_index = image_indices[0]
    with_a_role = {*id_indices, *columns.role_columns(table)}
    other_cells = [cell for index, cell in enumerate(first_row) if index not in with_a_role]
    if not hints.images and other_cells and all(map(tables.is_number, other_cells)):
        raise UsageError(
            f"{path} has columns of numbers, and its {table.header[image_index]!r} names images in "
            f'{folder}. In a TOML file, choose images = "{folder.name}", or list the features '
            "under [columns]."
        )
    return _table_listing(table, image_index, folder, folder)
