"""Read a CSV, Parquet or JSON Lines file into a `Frame`.

pandas is imported only when a table is read, so that runs on images or on cached data start sooner.
"""

from __future__ import annotations

import csv
import json
import re
import tempfile
import warnings
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from osr_bench.data import archives
from osr_bench.data.user.labels import is_missing
from osr_bench.data.user.readers import columns, splits, tables, text_files
from osr_bench.data.user.readers.frames import Frame, column_of
from osr_bench.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".json")
MAX_CELLS = archives.MAX_UNPACKED_BYTES // 8  # A small typed file can stand for a huge table.
_USUAL_GAPS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "None", "?"]
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))")
_TINY = 1e-6  # pandas' quick parser counts leading zeros among the 17 digits that it reads.


def is_typed(path: Path) -> bool:
    """Return whether a file is of a format that needs no search for its header."""
    return path.suffix.lower() in PARQUET or text_files.suffix_of(path) in JSON_LINES


def of_typed(path: Path, roles: tables.Columns) -> Frame:
    import pandas as pd

    if path.suffix.lower() in PARQUET:
        return Frame.of(_parquet(path), str(path), roles)
    rows = dict(json_rows(path))
    width = len({key for row in rows.values() for key in row})
    if width * len(rows) > MAX_CELLS:
        raise UsageError(f"{path} has {width:,} keys in {len(rows):,} lines, which is too many.")
    return Frame.of(pd.DataFrame(list(rows.values()), dtype=object), str(path), roles, list(rows))


def json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the place and the object of each line, with its keys spelt as columns' names."""
    for line, text in text_files.lines(path):
        place = f"{path}, line {line}"
        try:
            cells = json.loads(text).items()
        except (ValueError, AttributeError, RecursionError):
            raise UsageError(f"{place}: it is not a JSON object. Write one on each line.") from None
        yield place, {tables.column_name(key.strip()): value for key, value in cells}


def _parquet(path: Path) -> pd.DataFrame:
    if find_spec("pyarrow") is None:
        raise UsageError(f"{path} needs an extra: pip install 'osr-bench[parquet]'")
    import pandas as pd
    from pyarrow import ArrowException, parquet

    try:
        about = parquet.read_metadata(path)
        if about.num_rows * about.num_columns > MAX_CELLS:
            raise ValueError(f"it has more than {MAX_CELLS:,} cells")
        return pd.read_parquet(path)
    except (ArrowException, OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None


def of_csv(table: tables.CsvFile, as_text: Collection[str] = (), *, gaps: bool = True) -> Frame:
    """Read a CSV file with pandas.

    Args:
        table: The file.
        as_text: The columns that must keep their spelling, beside those that have a role.
        gaps: Whether marks such as "NA" become NaN. Otherwise they stay text, for a message.
    """
    first_row = table.first_row()
    spelt = {
        index
        for index, name in enumerate(table.header)
        if name in as_text or _keeps_its_spelling(table, name, first_row[index])
    }
    numbers = (cell for index, cell in enumerate(first_row) if index not in spelt)
    comma = next(filter(_DECIMAL_COMMA.fullmatch, numbers), None)
    options: dict[str, Any] = {
        "sep": table.separator,
        "decimal": "," if comma and table.separator != "," else ".",
        "na_values": _USUAL_GAPS if gaps else [""],
    }
    lines: Sequence[int]
    data, shortest = _parsed_in_place(table, spelt, options), None
    if data is None:
        with tempfile.TemporaryDirectory() as scratch:
            tidy = Path(scratch, "tidy.csv")
            lines, shortest = _write_tidy(table, tidy)
            data = _parsed(tidy, len(table.header), spelt, options)
    else:
        lines = range(table.header_line + 1, table.header_line + 1 + len(data))
    if data is None or len(data) != len(lines):
        raise UsageError(f"Cannot read {table.path} as a table. Save it as CSV again.")
    prefix = f"{table.path}, line "
    return Frame(
        table.path,
        table.header,
        table.header_as_written(),
        [column_of(data[index]) for index in data],
        [f"{prefix}{line}" for line in lines],
        table.roles,
        shortest,
        (0, comma) if comma and options["decimal"] == "," else None,
    )


def _keeps_its_spelling(table: tables.CsvFile, name: str, first_cell: str) -> bool:
    """Return whether a column may be anything but measurements."""
    roles = table.roles
    if name in (*roles.labels, roles.split, roles.group, roles.text, *roles.categories):
        return True
    if columns.is_id(name) or columns.is_group(name) or splits.may_be_split(name, first_cell):
        return True
    return not (tables.is_number(first_cell) or is_missing(first_cell))


def _parsed_in_place(
    table: tables.CsvFile, spelt: set[int], options: dict[str, Any]
) -> pd.DataFrame | None:
    """Parse the file itself, or return None unless each line below its header is one whole row."""
    width = len(table.header)
    lines, separators, has_quotes = _count_characters(table)
    if not lines or separators != lines * (width - 1):
        return None
    quoting = csv.QUOTE_MINIMAL if table.is_quoted else csv.QUOTE_NONE
    file_options = options | {"skiprows": table.header_line, "quoting": quoting}
    data = _parsed(table.path, width, spelt, file_options)
    if data is None or len(data) != lines:
        return None
    if has_quotes and _is_empty(data[width - 1]).any():
        return None  # A separator within quotes could make up for one that a short row lacks.
    return None if _has_blank_row(data) or _repeats_header(data, table) else data


def _count_characters(table: tables.CsvFile) -> tuple[int, int, bool]:
    """Count the lines and the separators below the header, and say whether any cell is quoted."""
    line_ends, separators, has_quotes, last_block = 0, 0, False, ""
    with text_files.opened(table.path) as file:
        deque(islice(file, table.header_line), maxlen=0)
        while block := file.read(1 << 20):
            if "\0" in block:  # pandas would take it for the end of a cell.
                raise UsageError(f"{table.path} holds a zero byte, so it is damaged or is no text.")
            characters = np.frombuffer(block.encode(), np.uint8)
            line_ends += int(np.count_nonzero(characters == ord("\n")))
            separators += int(np.count_nonzero(characters == ord(table.separator)))
            has_quotes, last_block = has_quotes or '"' in block, block
    last_line_ends = last_block[len(last_block.rstrip("\r\n")) :].count("\n")
    return line_ends - last_line_ends + bool(last_block), separators, has_quotes


def _is_empty(column: pd.Series[Any]) -> pd.Series[bool]:
    return column.isna() if column.dtype.kind in "iuf" else column.str.strip() == ""


def _has_blank_row(data: pd.DataFrame) -> bool:
    rows = np.arange(len(data))
    for index in sorted(data, key=lambda index: data[index].dtype.kind not in "iuf"):
        rows = rows[_is_empty(data[index].iloc[rows])]
    return bool(len(rows))


def _repeats_header(data: pd.DataFrame, table: tables.CsvFile) -> bool:
    """Return whether a row may be the header again, as in files that were joined."""
    named = [
        index for index, name in enumerate(table.header) if name and not tables.is_number(name)
    ]
    if not named or any(data[index].dtype.kind in "iuf" for index in named):
        return False
    return all(
        table.header[index] in map(tables.column_name, map(str.strip, data[index].unique()))
        for index in named
    )


def _write_tidy(table: tables.CsvFile, out: Path) -> tuple[list[int], tuple[int, int] | None]:
    """Write a table's rows alone, all of one width. Return their lines, and any shortest row."""
    width = len(table.header)
    lines: list[int] = []
    shortest, has_line_breaks = None, False
    with out.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=table.separator, quoting=csv.QUOTE_ALL)
        for line, cells in table.rows(padded=False):
            if len(cells) < (shortest[1] if shortest else width):
                shortest = len(lines), len(cells)
            has_line_breaks = has_line_breaks or "\n" in "".join(cells)
            writer.writerow(cells[:width] + [""] * (width - len(cells)))
            lines.append(line)
    if not lines:
        raise UsageError(f"{table.path} has a header but no rows.")
    if has_line_breaks:
        _check_quotation_marks(table)
    return lines, shortest


def _check_quotation_marks(table: tables.CsvFile) -> None:
    """Refuse a quotation mark that is never closed, as it would swallow the rows after it."""
    with text_files.opened(table.path) as file:
        reader = csv.reader(file, delimiter=table.separator, skipinitialspace=True, strict=True)
        while True:
            line = reader.line_num + 1
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > line:
                    cause = 'a quotation mark is never closed. Write a mark within a text as ""'
                    raise table.error(line, cause) from None


def _parsed(
    path: Path, width: int, spelt: set[int], options: dict[str, Any]
) -> pd.DataFrame | None:
    """Return a file's columns, as numbers or else as text, or None if pandas fails."""
    import pandas as pd

    def read(indices: Collection[int], gaps: dict[int, Any], **more: Any) -> pd.DataFrame:
        arguments: Any = options | more | {"na_values": gaps}
        data: pd.DataFrame = pd.read_csv(
            path,
            header=None,
            names=range(width),
            usecols=None if len(indices) == width else list(indices),
            index_col=False,
            keep_default_na=False,
            skipinitialspace=True,
            encoding="utf-8-sig",
            **arguments,
        )
        return data

    def is_right(index: int) -> bool:
        if index in spelt:
            return pd.api.types.infer_dtype(data[index], skipna=False) == "string"
        return _is_exact(data[index])

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            # pandas is quickest if it is told no types, so a few columns are read again as text.
            numeric = (index for index in range(width) if index not in spelt)
            data = read(range(width), dict.fromkeys(numeric, options["na_values"]))
            if others := [index for index in range(width) if not is_right(index)]:
                data[others] = read(others, {}, dtype=str)
    except (pd.errors.ParserError, pd.errors.ParserWarning, pd.errors.EmptyDataError):
        return None
    return data


def _is_exact(column: pd.Series[Any]) -> bool:
    """Return whether pandas has read a column as numbers, with the digits that count."""
    if column.dtype.kind != "f":
        return column.dtype.kind in "iu"
    values = column.to_numpy()
    return bool((np.abs(values[:100]) >= _TINY).any() or not np.fmax.reduce(np.abs(values)) < _TINY)
