"""CSV files as spreadsheets and people write them: any separator, a title, blank rows."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from osr_bench.data.own.collection import SPLITS
from osr_bench.errors import UsageError

SUFFIXES = (".csv", ".tsv", ".txt")
LABEL = ("label", "class", "target", "category", "class_name", "labels", "y")
PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
SPLIT = ("split", "subset", "set", "partition")
HEADER_WITHIN = 30  # rows

Line = tuple[int, list[str]]  # a line number and its cells


def _rows(path: Path, separator: str) -> Iterator[Line]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield reader.line_num, cells
    except UnicodeDecodeError:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except (csv.Error, OSError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.casefold())


@dataclass(frozen=True)
class CsvFile:
    path: Path
    separator: str
    header: list[str]
    header_line: int

    @classmethod
    def find(cls, path: Path, is_header: Callable[[list[str]], bool]) -> "CsvFile | None":
        """The widest row near the top that is a header, under any separator."""
        candidates = [
            cls(path, separator, header, line)
            for separator in ",;\t|"
            for line, cells in islice(_rows(path, separator), HEADER_WITHIN)
            if is_header(header := [column_name(cell) for cell in cells])
        ]
        return max(candidates, key=lambda table: sum(map(bool, table.header)), default=None)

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

    def label_and_split(self, *, labelled: bool) -> Callable[[Line], tuple[str, str]]:
        label_at, split_at = self.column(LABEL if labelled else LABEL[:-1]), self.column(SPLIT)

        def read(row: Line) -> tuple[str, str]:
            line, cells = row
            if labelled and label_at is not None and not cells[label_at]:
                raise self.error(line, "the label is empty")
            if labelled and split_at is not None and cells[split_at].lower() not in SPLITS:
                raise self.error(
                    line, f"the split {cells[split_at]!r} is not train, validation or test"
                )
            return (
                "" if label_at is None else cells[label_at],
                "" if split_at is None or not labelled else SPLITS[cells[split_at].lower()],
            )

        return read

    def error(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {cause}.")


def labelled_table(path: Path) -> CsvFile:
    table = CsvFile.find(path, lambda header: len(header) > 1 and not set(header).isdisjoint(LABEL))
    if table is None:
        raise UsageError(
            f"{path} has no header row with a `label` column. Name the columns: path and label "
            "for images; label and one column per feature for vectors."
        )
    return table
