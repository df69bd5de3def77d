"""Read CSV files as spreadsheets and people write them: any separator, a title, blank rows."""

import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from osr_bench.core.schema import Frozen
from osr_bench.data.user.collection import natural_sorted
from osr_bench.data.user.readers import text_files
from osr_bench.errors import UsageError, choose

SUFFIXES = (".csv", ".tsv", ".txt", ".data")
SEPARATORS = ",;\t|"
LABEL_WORDS = ("label", "class", "target", "category", "class_name", "labels")
LABEL = (*LABEL_WORDS, "y", "intent")  # Unlike a label's other names, the last two may be features.
TEXT_WORDS = ("text", "texts", "sentence", "sentences", "utterance")
TEXT = (*TEXT_WORDS, "query", "question", "message", "content")  # Logs have the last four too.
PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
HEADER_WITHIN = 30  # A header is looked for in this many rows.

ONE_HOT = re.compile(rf"({'|'.join(LABEL_WORDS)})_(?P<class>.+)")  # as `get_dummies` names them
_WELL_QUOTED = re.compile(r'\s*([^"\s].*|"([^"]|"")*")?\s*')

Line = tuple[int, list[str]]  # It holds a line's number and its cells.


def is_csv(path: Path) -> bool:
    return text_files.suffix_of(path) in SUFFIXES


def text_column(features: Sequence[str]) -> str:
    """Return the column to look for in more texts of a data set whose `features` these are."""
    return features[0] if features else TEXT[0]


def _rows(path: Path, separator: str, *, quoted: bool = True) -> Iterator[Line]:
    """Yield the line number and the stripped cells of each row that is not blank."""
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    with text_files.opened(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, quoting=quoting)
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
    text: ColumnName | None = None
    features: tuple[ColumnName, ...] = ()
    categories: tuple[ColumnName, ...] = ()
    one_hot: tuple[ColumnName, ...] = ()
    ignore: tuple[ColumnName, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the names that the column of labels may have."""
        return (self.label,) if self.label else LABEL


NO_ROLES = Columns()


class NamedColumns(ABC):
    """This is the base of tables whose columns have names and roles, in a file or in memory."""

    path: Path
    header: list[str]
    roles: Columns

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

    def named_by_user(self, name: str) -> str:
        """Return the header's spelling of a column that the user has named, or refuse the name."""
        return choose(f"column of {self.path.name}", name, self.header)

    def one_hot_indices(self) -> list[int]:
        """Return the indices of the columns that the user has listed as one-hot labels."""
        return [self.header.index(self.named_by_user(name)) for name in self.roles.one_hot]

    def title(self, index: int) -> str:
        """Return a name for a column that no other column has."""
        name = self.header[index]
        return name if name and self.header.index(name) == index else f"column {index + 1}"

    @abstractmethod
    def cells(self, indices: Sequence[int]) -> dict[str, list[str]]:
        """Return the cells of some columns, by the columns' titles.

        Spreadsheets pad their rows with columns that have neither a name nor any cells. Those
        columns are left out.
        """

    @abstractmethod
    def first_row(self) -> list[str]:
        """Return the cells of the first row, or the header if the table has no rows."""


@dataclass(frozen=True)
class CsvFile(NamedColumns):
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
        cls,
        path: Path,
        is_header: Callable[[list[str]], bool],
        roles: Columns = NO_ROLES,
        last_line: int | None = None,
    ) -> "CsvFile | None":
        """Return the table under the widest row near the top that `is_header` accepts, or None.

        Every separator is tried. No row below `last_line` counts.
        """
        candidates = []
        for separator in SEPARATORS:
            for line, header in _possible_headers(path, separator, has_header=roles.header):
                if (last_line is None or line <= last_line) and is_header(header):
                    candidates.append(cls(path, separator, header, line, roles))
        if not roles.header:
            # If another separator divides the first row, a comma in that row marks decimals.
            divided = [table for table in candidates if len(table.header) > 1]
            candidates = [table for table in divided if table.separator != ","] or candidates
        return max(candidates, key=lambda table: sum(map(bool, table.header)), default=None)

    def cells(self, indices: Sequence[int]) -> dict[str, list[str]]:
        if not indices:
            return {}
        columns: list[tuple[int, list[str]]] = [(index, []) for index in indices]
        for _, cells in self.rows():
            for index, column in columns:
                column.append(cells[index])
        return {
            self.title(index): column
            for index, column in columns
            if self.header[index] or any(column)
        }

    @cached_property
    def is_quoted(self) -> bool:
        """Return whether quotation marks enclose cells, and are no plain characters.

        Most programs write a TSV file without quoting, so a text there may start with a lone mark.
        """
        if self.separator != "\t":
            return True
        has_plain_marks = False
        for line, text in text_files.lines(self.path, stripped=False):
            if line > self.header_line:
                if text.count("\t") != len(self.header) - 1:
                    return True
                if '"' in text and not all(map(_WELL_QUOTED.fullmatch, text.split("\t"))):
                    has_plain_marks = True
        return not has_plain_marks

    def header_as_written(self) -> list[str]:
        if not self.header_line:
            return self.header
        rows = _rows(self.path, self.separator)
        return next(cells for line, cells in rows if line == self.header_line)

    def rows(self, *, padded: bool = True) -> Iterator[Line]:
        """Yield the rows below the header, padded to its width. A repeated header is skipped."""
        width = len(self.header)
        # Spelling a row as names is slow, so the header's longest word is looked for first.
        word, index = max(
            ((word, index) for index, name in enumerate(self.header) for word in name.split("_")),
            key=lambda pair: len(pair[0]),
        )
        for line, cells in _rows(self.path, self.separator, quoted=self.is_quoted):
            if line <= self.header_line:
                continue
            if len(cells) == width:
                if word not in cells[index].casefold() or not self._is_header(cells):
                    yield line, cells
            elif any(cells[width:]):
                raise self.error(line, f"it has {len(cells)} fields, but the header has {width}")
            else:
                yield line, cells + [""] * (width - len(cells)) if padded else cells

    def _is_header(self, cells: list[str]) -> bool:
        return all(column_name(cell) == name for cell, name in zip(cells, self.header, strict=True))

    def place_of(self, row: int) -> str:
        """Return the file and the line of a row, for a message. This reads the file again."""
        line, _ = next(islice(self.rows(), row, None))
        return f"{self.path}, line {line}"

    def first_row(self) -> list[str]:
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
        line = 0
        try:
            for line, cells in islice(_rows(path, separator), HEADER_WITHIN):
                yield line, [column_name(cell) for cell in cells]
        except UsageError as error:
            # Under the wrong separator, a quotation mark may seem to open an endless cell.
            if not (line and isinstance(error.__context__, csv.Error)):
                raise
    else:
        for _, cells in islice(_rows(path, separator), 1):
            width = max(number for number, cell in enumerate(cells, 1) if cell)
            yield 0, [str(number) for number in range(1, width + 1)]


def labelled_table(path: Path, roles: Columns) -> CsvFile:
    """Return a file as a table with a column of labels, or refuse the file."""
    table = table_of_texts(path, roles) or CsvFile.find(
        path, lambda header: len(header) > 1 and not set(header).isdisjoint(roles.labels), roles
    )
    if table is None and (table := CsvFile.find(path, lambda row: _is_one_hot(row, roles), roles)):
        return table
    if table is None and not roles.header:
        raise UsageError(
            f"With header = false, the first row of {path} must be data, and columns.label the "
            "number of one of its columns."
        )
    if table is None or (roles.header and _header_is_data(table)):
        raise UsageError(
            f"{path} has no header row with a `{roles.labels[0]}` column. Name the columns: path "
            "and label for images; text and label for texts; or else label and the features. Or in "
            'a TOML file, under [columns], write label = "NAME", or header = false and label = its '
            "number."
        )
    return table


def table_of_texts(path: Path, roles: Columns) -> CsvFile | None:
    """Return the file under a header that names a column of texts and one of labels, if any does.

    A text with commas in it must not be taken for a wider header.
    """
    texts = (roles.text,) if roles.text else TEXT

    def names_both(header: list[str]) -> bool:
        return not set(header).isdisjoint(texts) and not set(header).isdisjoint(roles.labels)

    return CsvFile.find(path, names_both, roles)


def _is_one_hot(header: list[str], roles: Columns) -> bool:
    if roles.one_hot:
        return set(roles.one_hot) <= set(header)
    return not roles.label and sum(bool(ONE_HOT.fullmatch(name)) for name in header) > 1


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
