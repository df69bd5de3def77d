"""CSV files as spreadsheets and people write them: any separator, a title, blank rows."""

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
from osr_bench.data.user.collection import natural
from osr_bench.errors import UsageError

SUFFIXES = (".csv", ".tsv", ".txt", ".data")
LABEL = ("label", "class", "target", "category", "class_name", "labels", "y")
PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
HEADER_WITHIN = 30  # rows

Line = tuple[int, list[str]]  # a line number and its cells


@contextmanager
def _text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except (csv.Error, OSError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    with _text(path) as file:
        yield from ((line, text.strip()) for line, text in enumerate(file, 1) if text.strip())


def _rows(path: Path, separator: str) -> Iterator[Line]:
    with _text(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.casefold())


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[_+]?[\d.,]+(e[_+]?\d+)?", column_name(cell)))


ColumnName = Annotated[str, BeforeValidator(lambda name: column_name(str(name).strip()))]


class Columns(Frozen):
    """What a description says of its tables. Without a header, columns go by number, from 1."""

    header: bool = True
    label: ColumnName | None = None
    path: ColumnName | None = None
    split: ColumnName | None = None
    group: ColumnName | None = None
    features: tuple[ColumnName, ...] = ()
    ignore: tuple[ColumnName, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if self.label else LABEL


USUAL = Columns()


@dataclass(frozen=True)
class CsvFile:
    path: Path
    separator: str
    header: list[str]
    header_line: int
    named: Columns = USUAL

    @classmethod
    def find(
        cls, path: Path, is_header: Callable[[list[str]], bool], named: Columns = USUAL
    ) -> "CsvFile | None":
        """The widest row near the top that is a header, under any separator."""
        candidates = []
        for separator in ",;\t|":
            for line, cells in islice(_rows(path, separator), HEADER_WITHIN if named.header else 1):
                width = max(at for at, cell in enumerate(cells, 1) if cell)
                names = cells if named.header else map(str, range(1, width + 1))
                if is_header(header := list(map(column_name, names))):
                    candidates.append(cls(path, separator, header, line * named.header, named))
        if not named.header:  # a comma between other separators marks decimals
            split = (t for t in candidates if t.separator != "," and len(t.header) > 1)
            candidates = list(split) or candidates
        return max(candidates, key=lambda table: sum(map(bool, table.header)), default=None)

    def label_at(self, *, labelled: bool) -> int | None:
        """Where no labels are needed, `y` is taken for a coordinate."""
        return self.column(self.named.labels if labelled or self.named.label else LABEL[:-1])

    def title(self, at: int) -> str:
        """Return a name for a column that no other column has."""
        name = self.header[at]
        return name if name and self.header.index(name) == at else f"column {at + 1}"

    def cells(self, places: Sequence[int]) -> dict[str, list[str]]:
        """Return the cells of some columns, by their titles."""
        columns: dict[int, list[str]] = {at: [] for at in places}
        for _, cells in self.rows() if places else ():
            for at, column in columns.items():
                column.append(cells[at])
        # Spreadsheets pad their rows with columns that have neither a name nor any cells.
        return {
            self.title(at): cells for at, cells in columns.items() if self.header[at] or any(cells)
        }

    def column(self, names: Sequence[str]) -> int | None:
        """The column with the earliest of these names."""
        name = next((name for name in names if name in self.header), None)
        if name and self.header.count(name) > 1:
            raise UsageError(f"{self.path} has two columns named {name!r}.")
        return self.header.index(name) if name else None

    def rows(self) -> Iterator[Line]:
        width = len(self.header)
        for line, cells in _rows(self.path, self.separator):
            if line <= self.header_line:
                continue
            if any(cells[width:]):
                raise self.error(line, f"it has {len(cells)} fields, but the header has {width}")
            if (
                column_name(cells[0]) != self.header[0]
                or list(map(column_name, cells)) != self.header
            ):
                yield line, cells + [""] * (width - len(cells))

    def label_reader(self, *, labelled: bool) -> Callable[[Line], str]:
        """Return a function that gives a row's label, or "" if the table has no labels."""
        label_at = self.label_at(labelled=labelled)

        def read(row: Line) -> str:
            line, cells = row
            if labelled and label_at is not None and not cells[label_at]:
                raise self.error(line, "the label is empty. Label the row, or remove it")
            return "" if label_at is None else cells[label_at]

        return read

    def error(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {cause}.")


def labelled_table(path: Path, named: Columns) -> CsvFile:
    table = CsvFile.find(
        path, lambda header: len(header) > 1 and not set(header).isdisjoint(named.labels), named
    )
    if table is None and not named.header:
        raise UsageError(
            f"With header = false, the first row of {path} must be data, and columns.label the "
            "number of one of its columns."
        )
    if table is None or (named.header and _is_data(table)):
        raise UsageError(
            f"{path} has no header row with a `{named.labels[0]}` column. Name the columns: path "
            "and label for images; label and one column per feature for vectors. Or in a TOML "
            'file, under [columns], write label = "NAME", or header = false and label = its number.'
        )
    return table


def _is_data(table: CsvFile) -> bool:
    """Whether the header is a row of data, whose label happens to be Y or the like.

    Numbers can be names too, as pandas and spectrometers write them, but those rise.
    """
    at = table.label_at(labelled=True) or 0
    if not (numbers := [name for name in table.header if is_number(name)]):
        return False
    rising = natural(set(numbers)) == numbers and len(numbers) > 1
    if table.header[at] == "y" and not (rising or numbers == ["0"]):
        return True
    return any(
        list(map(column_name, cells)) != table.header
        for line, cells in _rows(table.path, table.separator)
        if len(cells) == len(table.header)
        and (
            column_name(cells[at]) == table.header[at]
            or (line < table.header_line and sum(map(is_number, cells)) >= len(numbers))
        )
    )
