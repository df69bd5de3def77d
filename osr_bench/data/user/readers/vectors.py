"""Feature vectors in CSV files."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from osr_bench.data.user.collection import Collection, quoted
from osr_bench.data.user.readers import columns, side_columns, splits, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, some
from osr_bench.samples.rows import Rows

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_labelled(path: Path, named: tables.Columns) -> Collection:
    table = tables.labelled_table(path, named)
    found = read_table(table, features := columns.features_of(table), labelled=True)
    found.doubts += columns.check_values(table, found)
    found.layout = f"features from the columns {some(features)}"
    account_for_the_rest(table, found, labelled=True)
    return found if named.header else replace(found, features=())


def account_for_the_rest(table: tables.CsvFile, found: Collection, *, labelled: bool) -> None:
    """Account for the columns of a table that `read_table` did not read."""
    label_at, features = table.label_at(labelled=labelled), set(found.features)
    rest = [at for at, name in enumerate(table.header) if at != label_at and name not in features]
    if label_at is not None:
        found.layout += f", labels from {table.header[label_at]}"
    if labelled:
        side_columns.account(
            found, side_columns.of_table(table, rest), table.named, str(table.path)
        )
    else:
        side_columns.note_unread(found, [table.header[at] for at in rest if table.header[at]])


def read_unlabelled(
    path: Path, features: tuple[str, ...], named: tables.Columns = tables.USUAL
) -> Collection:
    """Columns are found by the names in `features`, if there are any; other columns are ignored."""
    if not named.header and (table := tables.CsvFile.find(path, bool, named)):
        return read_table(table, columns.features_of(table), labelled=False)
    if not features:
        return _read_unnamed(path)
    if table := tables.CsvFile.find(path, set(features).issubset, named):
        found = read_table(table, features, labelled=False)
        account_for_the_rest(table, found, labelled=False)
        return found
    raise UsageError(f"{path} needs a header with the columns {', '.join(features[:20])}.")


def _read_unnamed(path: Path) -> Collection:
    if named := tables.CsvFile.find(
        path, lambda row: len(row) > 1 and not any(map(tables.is_number, row))
    ):
        skipped = (*splits.NAMES, *tables.LABEL[:-1])
        features = (n for n in named.header if n not in skipped and not columns.is_row_number(n))
        found = read_table(named, tuple(features), labelled=False)
        account_for_the_rest(named, found, labelled=False)
        return found
    if bare := tables.CsvFile.find(path, lambda row: all(map(tables.is_number, row))):
        names = [f"column {index + 1}" for index in range(len(bare.header))]
        return read_table(
            tables.CsvFile(path, bare.separator, names, 0), tuple(names), labelled=False
        )
    raise UsageError(f"{path} holds no rows of numbers.")


def read_table(
    table: tables.CsvFile,
    features: tuple[str, ...],
    *,
    labelled: bool,
    precision: type = np.float64,
) -> Collection:
    if (repeated := Counter(features).most_common(1)[0])[1] > 1:
        raise UsageError(f"{table.path} has two columns named {repeated[0]!r}.")
    position = {name: at for at, name in enumerate(table.header)}
    places = [position[name] for name in features]
    found, label_of = Collection(features=features), table.label_reader(labelled=labelled)
    rows, marks = list[Array](), _Marks(table)
    for line, cells in table.rows():
        texts = marks.plain(line, [cells[at] for at in places])
        try:
            row = np.array(texts, np.float64)
        except ValueError:
            row = np.array([_number(text) for text in texts])
        if not (usable := np.abs(row) <= np.finfo(np.float32).max).all():
            at = places[usable.argmin()]
            raise table.error(
                line,
                f"{quoted(cells[at])} in column {table.header[at]!r} is not a finite number. "
                "Correct it, or remove the column if it is no feature",
            )
        rows.append(row.astype(precision))
        found.add(f"{table.path}, line {line}", label_of((line, cells)))
    marks.finish()
    if not rows:
        raise UsageError(f"{table.path} has a header but no rows.")
    found.vectors = Rows.of(np.stack(rows))
    return found


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


class _Marks:
    """Takes a comma for the decimal mark, unless the file leaves that in doubt."""

    def __init__(self, table: tables.CsvFile) -> None:
        self.table, self.points, self.certain = table, False, False
        self.comma: tuple[int, str] | None = None

    def plain(self, line: int, texts: list[str]) -> list[str]:
        joined = "".join(texts)
        self.points |= "." in joined
        if "," not in joined and "−" not in joined:
            return texts
        for text in texts:
            if "," in text:
                self.comma = self.comma or (line, text)
                self.certain |= not _THOUSANDS.fullmatch(text)
        return [text.replace(",", ".").replace("−", "-") for text in texts]

    def finish(self) -> None:
        if self.comma and (self.points or not self.certain):
            line, text = self.comma
            raise self.table.error(
                line,
                f"the comma in {quoted(text)} may mark decimals or thousands. Write numbers with a "
                "decimal point and no grouping",
            )
