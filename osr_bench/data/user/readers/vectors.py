"""Read feature vectors from CSV files."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from osr_bench.data.user.collection import Collection, quoted
from osr_bench.data.user.readers import columns, side_columns, splits, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.samples.rows import Rows

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_labelled(path: Path, roles: tables.Columns) -> Collection:
    """Read a table of known samples, and check that its features give no label away."""
    table = tables.labelled_table(path, roles)
    features = columns.features_of(table)
    collection = read_table(table, features, labelled=True)
    collection.doubts += columns.check_values(table, collection)
    collection.layout = f"features from the columns {abbreviated_list(features)}"
    read_side_columns(table, collection, labelled=True)
    return collection if roles.header else replace(collection, features=())


def read_unlabelled(
    path: Path, features: tuple[str, ...], roles: tables.Columns = tables.NO_ROLES
) -> Collection:
    """Read a table of samples that need no labels.

    If the known `features` have names, their columns are found by name, and others are ignored.
    """
    if not roles.header:
        table = tables.CsvFile.find(path, lambda header: True, roles)
        if table:
            return read_table(table, columns.features_of(table), labelled=False)
    if not features:
        return _read_without_known_names(path)
    table = tables.CsvFile.find(path, set(features).issubset, roles)
    if table is None:
        raise UsageError(f"{path} needs a header with the columns {', '.join(features[:20])}.")
    collection = read_table(table, features, labelled=False)
    read_side_columns(table, collection, labelled=False)
    return collection


def _read_without_known_names(path: Path) -> Collection:
    """Read every column but labels, splits and row numbers, with or without a header."""
    table = tables.CsvFile.find(
        path, lambda row: len(row) > 1 and not any(map(tables.is_number, row))
    )
    if table:
        skipped = (*splits.NAMES, *tables.LABEL_WORDS)
        features = tuple(
            name for name in table.header if name not in skipped and not columns.is_row_number(name)
        )
        collection = read_table(table, features, labelled=False)
        read_side_columns(table, collection, labelled=False)
        return collection
    numbers = tables.CsvFile.find(path, lambda row: all(map(tables.is_number, row)))
    if numbers is None:
        raise UsageError(f"{path} holds no rows of numbers.")
    header = [f"column {index + 1}" for index in range(len(numbers.header))]
    table = tables.CsvFile(path, numbers.separator, header, header_line=0)
    return read_table(table, tuple(header), labelled=False)


def read_side_columns(table: tables.CsvFile, collection: Collection, *, labelled: bool) -> None:
    """Give a role to each column that `read_table` did not read, or note that it is unread."""
    label_index = table.label_index(labelled=labelled)
    if label_index is not None:
        collection.layout += f", labels from {table.header[label_index]}"
    features = set(collection.features)
    unused = [
        index
        for index, name in enumerate(table.header)
        if index != label_index and name not in features
    ]
    if labelled:
        others = side_columns.from_table(table, unused)
        side_columns.assign_roles(collection, others, table.roles, str(table.path))
    else:
        names = [table.header[index] for index in unused]
        side_columns.note_unread(collection, [name for name in names if name])


def read_table(
    table: tables.CsvFile,
    features: tuple[str, ...],
    *,
    labelled: bool,
    precision: type = np.float64,
) -> Collection:
    """Read the columns `features` of a table as vectors, with any labels that the table has."""
    commonest, count = Counter(features).most_common(1)[0]
    if count > 1:
        raise UsageError(f"{table.path} has two columns named {commonest!r}.")
    index_of = {name: index for index, name in enumerate(table.header)}
    indices = [index_of[name] for name in features]
    collection = Collection(features=features)
    label_of = table.label_reader(labelled=labelled)
    decimal_marks = _DecimalMarks(table)
    rows: list[Array] = []
    for line, cells in table.rows():
        texts = decimal_marks.as_points(line, [cells[index] for index in indices])
        try:
            row = np.array(texts, np.float64)
        except ValueError:
            row = np.array([_number_or_nan(text) for text in texts])
        is_finite = np.abs(row) <= np.finfo(np.float32).max
        if not is_finite.all():
            index = indices[is_finite.argmin()]
            raise table.error(
                line,
                f"{quoted(cells[index])} in column {table.header[index]!r} is not a finite number. "
                "Correct it, or remove the column if it is no feature",
            )
        rows.append(row.astype(precision))
        collection.add(f"{table.path}, line {line}", label_of(line, cells))
    decimal_marks.refuse_if_ambiguous()
    if not rows:
        raise UsageError(f"{table.path} has a header but no rows.")
    collection.vectors = Rows.of(np.stack(rows))
    return collection


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


class _DecimalMarks:
    """This takes the commas in a table's numbers for decimal marks, and notices any doubt.

    Attributes:
        has_points: Whether some number has a decimal point.
        has_decimal_comma: Whether some number has a comma that cannot mark thousands.
        first_comma: The line and the text of the first number that has a comma.
    """

    def __init__(self, table: tables.CsvFile) -> None:
        self.table = table
        self.has_points = False
        self.has_decimal_comma = False
        self.first_comma: tuple[int, str] | None = None

    def as_points(self, line: int, texts: list[str]) -> list[str]:
        """Return a row's numbers with decimal points and plain minus signs."""
        joined = "".join(texts)
        if "." in joined:
            self.has_points = True
        if "," not in joined and "−" not in joined:
            return texts
        for text in texts:
            if "," in text:
                if self.first_comma is None:
                    self.first_comma = line, text
                if not _THOUSANDS.fullmatch(text):
                    self.has_decimal_comma = True
        return [text.replace(",", ".").replace("−", "-") for text in texts]

    def refuse_if_ambiguous(self) -> None:
        """Refuse a table that has commas beside points, or only commas that may mark thousands."""
        if self.first_comma and (self.has_points or not self.has_decimal_comma):
            line, text = self.first_comma
            raise self.table.error(
                line,
                f"the comma in {quoted(text)} may mark decimals or thousands. Write numbers with a "
                "decimal point and no grouping",
            )
