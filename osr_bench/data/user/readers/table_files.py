"""Read the samples of a table's file: known ones, or others in the form of the known ones."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from osr_bench.data.user.collection import Collection
from osr_bench.data.user.description import Hints
from osr_bench.data.user.readers import (
    columns,
    frame_files,
    frame_samples,
    splits,
    tables,
    text_files,
)
from osr_bench.data.user.readers.frames import Frame
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.samples import texts
from osr_bench.samples.rows import Rows

NUMBERED = "column "  # This starts the name of a feature whose table has no header.


def holds(path: Path) -> bool:
    return tables.is_csv(path) or frame_files.is_typed(path)


def read_labelled(path: Path, hints: Hints) -> Collection:
    """Read a table of known samples."""
    roles = hints.columns
    if frame_files.is_typed(path):
        frame = frame_files.of_typed(path, roles)
    else:
        frame = frame_files.of_csv(tables.labelled_table(path, roles), hints.categories or ())
    if hints.texts:
        frame = frame.with_one_label_column()
        if frame.label_index(labelled=True) is not None:
            return frame_samples.read_texts(frame, text_index(frame, hints.texts), labelled=True)
    return frame_samples.read(frame, hints.categories, labelled=True)


def read_unlabelled(
    path: Path, features: Sequence[str], hints: Hints, *, gaps: bool = True
) -> Collection:
    """Read a table of samples that need no labels.

    If the known `features` have names, their columns are found by name, and others are ignored.
    """
    if hints.texts:
        return _read_texts(path, hints)
    roles, categories = hints.columns, hints.categories or ()
    if frame_files.is_typed(path):
        frame = frame_files.of_typed(path, roles)
    elif not roles.header and (table := tables.CsvFile.find(path, lambda header: True, roles)):
        frame = frame_files.of_csv(table, categories, gaps=gaps)
        features = columns.features_of(frame)
    else:
        frame = frame_files.of_csv(_table_with(path, features, roles), categories, gaps=gaps)
    return of_frame(frame, features, categories, gaps=gaps)


def of_frame(
    frame: Frame, features: Sequence[str], categories: Sequence[str], *, gaps: bool
) -> Collection:
    """Read the known samples' `features` from a table in memory."""
    if not features:
        skipped = (*splits.NAMES, *tables.LABEL_WORDS)
        features = [n for n in frame.header if n not in skipped and not columns.is_row_number(n)]
    elif features[0].startswith(NUMBERED):
        frame = replace(frame, header=_numbered(len(frame.header), features))
    collection = frame_samples.read_features(frame, features, categories, labelled=False, gaps=gaps)
    frame_samples.read_side_columns(frame, collection, labelled=False)
    return collection


def text_index(frame: Frame, known_name: str) -> int:
    """Return the index of the column of texts, in a table of more samples of a data set."""
    index = frame.index_of([known_name, *tables.TEXT])
    if index is None and len(frame.header) > 1:
        raise UsageError(
            f"{frame.path} has no column {known_name!r}, only {abbreviated_list(frame.header)}."
        )
    return index or 0


def _numbered(width: int, features: Sequence[str]) -> list[str]:
    """Name the columns of a table without a header. It may have the features alone."""
    if width == len(features):
        return list(features)
    return [f"{NUMBERED}{number}" for number in range(1, width + 1)]


def _table_with(path: Path, features: Sequence[str], roles: tables.Columns) -> tables.CsvFile:
    """Return the file as a table that has the known `features`, by their names if they have any."""
    if features and not features[0].startswith(NUMBERED):
        if table := tables.CsvFile.find(path, set(features).issubset, roles):
            return table
        raise UsageError(f"{path} needs a header with the columns {', '.join(features[:20])}.")
    if features:
        table = tables.CsvFile.find(path, lambda row: True, tables.Columns(header=False))
    else:
        table = tables.CsvFile.find(
            path, lambda row: len(row) > 1 and not any(map(tables.is_number, row))
        )
        if table:
            return table
        table = tables.CsvFile.find(path, lambda row: all(map(tables.is_number, row)))
    if table is None:
        raise UsageError(f"{path} holds no rows of numbers.")
    return tables.CsvFile(path, table.separator, _numbered(len(table.header), features), 0)


def _read_texts(path: Path, hints: Hints) -> Collection:
    """Read a table's column of texts, or else the lines of a .txt file."""
    assert hints.texts
    names = {hints.texts, *tables.TEXT}
    is_plain_text = text_files.suffix_of(path) == ".txt"
    if frame_files.is_typed(path):
        frame = frame_files.of_typed(path, hints.columns)
    elif table := _first_header(path, names, hints.columns, on_first_line=is_plain_text):
        frame = frame_files.of_csv(table, names)
    elif is_plain_text:
        return _read_lines(path)
    else:
        raise UsageError(
            f"{path} needs a header with the column {hints.texts!r}. Or give a .txt file with a "
            "text on each line."
        )
    return frame_samples.read_texts(frame, text_index(frame, hints.texts), labelled=False)


def _first_header(
    path: Path, names: set[str], roles: tables.Columns, *, on_first_line: bool
) -> tables.CsvFile | None:
    """Return the table under the first row that has one of `names`. Later rows are texts."""
    found: tables.CsvFile | None = None
    limit = next(text_files.lines(path), (0, ""))[0] if on_first_line else None
    while table := tables.CsvFile.find(path, lambda row: not names.isdisjoint(row), roles, limit):
        found, limit = table, table.header_line - 1
    if found and len(found.header) == 1:  # The commas in a lone column are part of its texts.
        return replace(found, separator="\t")
    return found


def _read_lines(path: Path) -> Collection:
    collection = Collection(layout="a text on each line")
    lines = []
    for line, text in text_files.lines(path):
        collection.add(f"{path}, line {line}", "")
        lines.append(texts.cleaned(text))
    if not lines:
        raise UsageError(f"{path} is empty.")
    collection.vectors = Rows.of(np.array(lines, object))
    return collection
