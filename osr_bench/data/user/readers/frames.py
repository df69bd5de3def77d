"""Hold a whole table in memory, column by column, whatever file or object it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from osr_bench.data.user.readers import one_hot, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

NESTED = "[…]"  # This text stands for a cell that holds several values.


@dataclass(frozen=True)
class Words:
    """A column of text: its distinct cells, and the index of each row's cell among them."""

    distinct: list[str]
    indices: Array

    @classmethod
    def of(cls, values: Any) -> Words:
        """Return the values of a column as stripped text. A missing value is ""."""
        import pandas as pd

        indices, distinct = pd.factorize(values)
        texts = [_as_text(value) for value in distinct.tolist()]
        if (indices < 0).any():
            indices = np.where(indices < 0, len(texts), indices)
            texts.append("")
        return cls(texts, indices)

    def cells(self) -> list[str]:
        cells: list[str] = np.array(self.distinct, object)[self.indices].tolist()
        return cells

    def first_row_among(self, is_marked: Sequence[bool] | Array) -> int | None:
        """Return the first row whose cell a mask over `distinct` marks, if there is any."""
        return int(np.array(is_marked)[self.indices].argmax()) if any(is_marked) else None


@dataclass(frozen=True)
class Frame(tables.NamedColumns):
    """A table in memory.

    Attributes:
        path: The file, or what messages call the object.
        header: The columns' names, as `tables.column_name` spells them.
        written_header: The names as the user wrote them.
        columns: Each column's numbers, with NaN for a missing one, or else its text.
        places: Where each row stands, for messages.
        roles: The roles that the user has given to the columns.
        shortest: The row that has the fewest cells, and their number, if that row lacks any.
        decimal_comma: A row and its cell that have shown a comma to be the decimal mark, if any.
    """

    path: Path
    header: list[str]
    written_header: list[str]
    columns: list[Array | Words]
    places: list[str]
    roles: tables.Columns = tables.NO_ROLES
    shortest: tuple[int, int] | None = None
    decimal_comma: tuple[int, str] | None = None

    @classmethod
    def of(
        cls, data: pd.DataFrame, name: str, roles: tables.Columns, places: list[str] | None = None
    ) -> Frame:
        """Return a data frame's columns. A column that is categorical there stays a category."""
        if not len(data):
            raise UsageError(f"{name} has no rows.")
        written = [str(column).strip() for column in data.columns]
        header = list(map(tables.column_name, written))
        if typed := [n for n, kind in zip(header, data.dtypes, strict=True) if kind == "category"]:
            roles = roles.model_copy(update={"categories": (*roles.categories, *typed)})
        columns = [column_of(data.iloc[:, index]) for index in range(len(header))]
        places = places or [f"{name}, row {row}" for row in range(len(data))]
        return cls(Path(name), header, written, columns, places, roles)

    def words(self, index: int) -> Words:
        column = self.columns[index]
        return column if isinstance(column, Words) else Words.of(column)

    def cells(self, indices: Sequence[int]) -> dict[str, list[str]]:
        columns = {index: self.words(index) for index in indices}
        return {
            self.title(index): words.cells()
            for index, words in columns.items()
            if self.header[index] or any(words.distinct)
        }

    def first_row(self) -> list[str]:
        return [self.cell(0, index) for index in range(len(self.header))]

    def cell(self, row: int, index: int) -> str:
        column = self.columns[index]
        if isinstance(column, Words):
            return str(column.distinct[column.indices[row]])
        return Words.of(column[row : row + 1]).distinct[0]

    def error(self, row: int, cause: str) -> UsageError:
        return UsageError(f"{self.places[row]}: {cause}.")

    def check_has_cells(self, indices: Sequence[int]) -> None:
        """Refuse a row that ends before one of these columns, as the end of a cut file does."""
        if self.shortest and self.shortest[1] <= max(indices):
            row, count = self.shortest
            raise self.error(row, f"it has {count} fields, but the header has {len(self.header)}")

    def with_one_label_column(self) -> Frame:
        """Return the table with any one-hot columns of labels replaced by a column `label`."""
        if self.roles.one_hot:
            indices = self.one_hot_indices()
            classes = [self.written_header[index] for index in indices]
        elif self.roles.label or self.label_index(labelled=True) is not None:
            return self
        else:
            matches = list(map(tables.ONE_HOT.fullmatch, self.header))
            indices = [index for index, match in enumerate(matches) if match]
            if len({match[1] for match in matches if match}) > 1 or len(indices) < 2:
                return self
            prefix = matches[indices[0]].start("class")  # type: ignore[union-attr]
            classes = [self.written_header[index][prefix:].strip() for index in indices]
        flags = []
        for words in map(self.words, indices):
            flags.append(np.array(list(map(one_hot.flag_of, words.distinct)))[words.indices])
        labels = Words(classes, one_hot.indices(np.stack(flags, axis=1), self.places.__getitem__))
        kept = [index for index in range(len(self.header)) if index not in indices]
        return replace(
            self,
            header=[*(self.header[index] for index in kept), "label"],
            written_header=[*(self.written_header[index] for index in kept), "label"],
            columns=[*(self.columns[index] for index in kept), labels],
            roles=self.roles.model_copy(update={"label": "label", "one_hot": ()}),
        )


def column_of(series: pd.Series[Any]) -> Array | Words:
    """Return a column of pandas as an array if its type is numeric, and otherwise as text."""
    if series.dtype.kind in "iuf" and isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if series.dtype.kind == "f":
        return series.to_numpy(np.float64, na_value=np.nan)
    try:
        return Words.of(series)
    except (TypeError, NotImplementedError):  # The cells hold lists or dicts.
        return Words.of(series.map(_as_text, na_action="ignore"))


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple | dict | np.ndarray):
        return NESTED
    return str(value).strip()
