"""Read CSV files as spreadsheets and people write them: any separator, a title, blank rows."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, TextIO

from pydantic import BeforeValidator

from osr_bench.core.schema import Frozen
from osr_bench.data.user.collection import natural_sorted
from osr_bench.errors import UsageError

SUFFIXES = (".csv", ".tsv", ".txt", ".data")
SEPARATORS = ",;\t|"
LABEL_WORDS = ("label", "class", "target", "category", "class_name", "labels")
LABEL = (*LABEL_WORDS, "y")  # Unlike the other names of a label, `y` may be a coordinate.
PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
HEADER_WITHIN = 30  # A header is looked for in this many rows.

Line = tuple[int, list[str]]  # It holds a line's number and its cells.


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except (csv.Error, OSError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line that is not blank."""
    with _open_text(path) as file:
        for line, text in enumerate(file, 1):
            if stripped := text.strip():
                yield line, stripped


def _rows(path: Path, separator: str) -> Iterator[Line]:
    """Yield the line number and the stripped cells of each row that is not blank."""
    with _open_text(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        for row in reader:
            cells = list(map(str.strip, row))
            if any(cells):
                yield reader.line_num, cells


def column_name(cell: str) -> str:
    """Spell a column's name in lower case, with "_" for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", cell.casefold())


def is_number(cell: str) -> bool:
    """Return whether a cell looks like a number, even after `column_name` has made "-" into "_"."""
    return bool(re.fullmatch(r"[_+]?[\d.,]+(e[_+]?\d+)?", column_name(cell)))


ColumnName = Annotated[str, BeforeValidator(lambda name: column_name(str(name).strip()))]


class Columns(Frozen):
    """These are the roles that a description gives to the columns of its tables.

    In a table without a header, the columns are named by their numbers, from 1.
    """

    header: bool = True
    label: ColumnName | None = None
    path: ColumnName | None = None
    split: ColumnName | None = None
    group: ColumnName | None = None
    features: tuple[ColumnName, ...] = ()
    ignore: tuple[ColumnName, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the names that the column of labels may have."""
        return (self.label,) if self.label else LABEL


NO_ROLES = Columns()


@dataclass(frozen=True)
class CsvFile:
    """This is a CSV file whose separator and header have been found.

    Attributes:
        path: The file.
        separator: The character between the cells.
        header: The columns' names, as `column_name` spells them.
        header_line: The line number of the header, or 0 if the file has no header.
        roles: The roles that the user has given to the columns.
    """

    path: Path
    separator: str
    header: list[str]
    header_line: int
    roles: Columns = NO_ROLES

    @classmethod
    def find(
        cls, path: Path, is_header: Callable[[list[str]], bool], roles: Columns = NO_ROLES
    ) -> "CsvFile | None":
        """Return the table under the widest row near the top that `is_header` accepts, or None.

        Every separator is tried.
        """
        candidates = []
        for separator in SEPARATORS:
            for line, header in _possible_headers(path, separator, has_header=roles.header):
                if is_header(header):
                    candidates.append(cls(path, separator, header, line, roles))
        if not roles.header:
            # If another separator divides the first row, a comma in that row marks decimals.
            divided = [table for table in candidates if len(table.header) > 1]
            candidates = [table for table in divided if table.separator != ","] or candidates
        return max(candidates, key=lambda table: sum(map(bool, table.header)), default=None)

    def label_index(self, *, labelled: bool) -> int | None:
        """Return the index of the column of labels, if there is such a column.

        Where no labels are needed, `y` is taken for a coordinate.
        """
        if labelled or self.roles.label:
            return self.index_of(self.roles.labels)
        return self.index_of(LABEL_WORDS)

    def index_of(self, names: Sequence[str]) -> int | None:
        """Return the index of the column with the earliest of these names, if there is any."""
        name = next((name for name in names if name in self.header), None)
        if not name:
            return None
        if self.header.count(name) > 1:
            raise UsageError(f"{self.path} has two columns named {name!r}.")
        return self.header.index(name)

    def title(self, index: int) -> str:
        """Return a name for a column that no other column has."""
        name = self.header[index]
        return name if name and self.header.index(name) == index else f"column {index + 1}"

    def cells(self, indices: Sequence[int]) -> dict[str, list[str]]:
        """Return the cells of some columns, by the columns' titles."""
        if not indices:
            return {}
        columns: list[tuple[int, list[str]]] = [(index, []) for index in indices]
        for _, cells in self.rows():
            for index, column in columns:
                column.append(cells[index])
        # Spreadsheets pad their rows with columns that have neither a name nor any cells.
        return {
            self.title(index): column
            for index, column in columns
            if self.header[index] or any(column)
        }

    def rows(self) -> Iterator[Line]:
        """Yield the rows below the header, padded to its width. A repeated header is skipped."""
        width = len(self.header)
        # Spelling a row as names is slow, so the header's longest word is looked for first.
        word, index = max(
            ((word, index) for index, name in enumerate(self.header) for word in name.split("_")),
            key=lambda pair: len(pair[0]),
        )
        for line, cells in _rows(self.path, self.separator):
            if line <= self.header_line:
                continue
            if len(cells) == width:
                if word not in cells[index].casefold() or not self._is_header(cells):
                    yield line, cells
            elif any(cells[width:]):
                raise self.error(line, f"it has {len(cells)} fields, but the header has {width}")
            else:
                yield line, cells + [""] * (width - len(cells))

    def _is_header(self, cells: list[str]) -> bool:
        return all(column_name(cell) == name for cell, name in zip(cells, self.header, strict=True))

    def place_of(self, row: int) -> str:
        """Return the file and the line of a row, for a message. This reads the file again."""
        line, _ = next(islice(self.rows(), row, None))
        return f"{self.path}, line {line}"

    def first_row(self) -> list[str]:
        """Return the cells of the first row, or the header if the table has no rows."""
        _, cells = next(self.rows(), (0, self.header))
        return cells

    def label_reader(self, *, labelled: bool) -> Callable[[int, list[str]], str]:
        """Return a function that gives a row's label, or "" if the table has no labels."""
        index = self.label_index(labelled=labelled)

        def label_of(line: int, cells: list[str]) -> str:
            if index is None:
                return ""
            if labelled and not cells[index]:
                raise self.error(line, "the label is empty. Label the row, or remove it")
            return cells[index]

        return label_of

    def error(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {cause}.")


def _possible_headers(path: Path, separator: str, *, has_header: bool) -> Iterator[Line]:
    """Yield the rows near the top as headers. Without a header, yield the columns' numbers."""
    if has_header:
        for line, cells in islice(_rows(path, separator), HEADER_WITHIN):
            yield line, [column_name(cell) for cell in cells]
    else:
        for _, cells in islice(_rows(path, separator), 1):
            width = max(number for number, cell in enumerate(cells, 1) if cell)
            yield 0, [str(number) for number in range(1, width + 1)]


def labelled_table(path: Path, roles: Columns) -> CsvFile:
    """Return a file as a table with a column of labels, or refuse the file."""
    table = CsvFile.find(
        path, lambda header: len(header) > 1 and not set(header).isdisjoint(roles.labels), roles
    )
    if table is None and not roles.header:
        raise UsageError(
            f"With header = false, the first row of {path} must be data, and columns.label the "
            "number of one of its columns."
        )
    if table is None or (roles.header and _header_is_data(table)):
        raise UsageError(
            f"{path} has no header row with a `{roles.labels[0]}` column. Name the columns: path "
            "and label for images; label and one column per feature for vectors. Or in a TOML "
            'file, under [columns], write label = "NAME", or header = false and label = its number.'
        )
    return table


def _header_is_data(table: CsvFile) -> bool:
    """Return whether the header is a row of data, whose label happens to be Y or the like.

    Numbers can be names too, as pandas and spectrometers write them, but such numbers rise.
    """
    label_index = table.label_index(labelled=True) or 0
    numbers = [name for name in table.header if is_number(name)]
    if not numbers:
        return False
    numbers_rise = len(numbers) > 1 and natural_sorted(set(numbers)) == numbers
    numbers_are_names = numbers_rise or numbers == ["0"]
    if table.header[label_index] == "y" and not numbers_are_names:
        return True
    for line, cells in _rows(table.path, table.separator):
        if len(cells) != len(table.header):
            continue
        has_the_same_label = column_name(cells[label_index]) == table.header[label_index]
        is_data_above = line < table.header_line and sum(map(is_number, cells)) >= len(numbers)
        if (has_the_same_label or is_data_above) and list(map(column_name, cells)) != table.header:
            return True
    return False
