"""Tell a column of numbers from one of categories or of texts, and read its values."""

import re
from collections.abc import Sequence

import numpy as np

from osr_bench.data.categories import code_of
from osr_bench.data.user.collection import MAX_LABEL, quoted, too_long
from osr_bench.data.user.labels import is_missing
from osr_bench.data.user.readers.columns import ENOUGH_ROWS
from osr_bench.data.user.readers.frames import NESTED, Frame, Words
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.samples.vectors import LARGEST

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TRUTH = {"false": 0.0, "true": 1.0}
_UNITS = r"%|°[CF]?|[kmµunc]?[gmslVAW]|[kKMG]?B|[kMG]?Hz|min|h|lbs?|[$€£¥]"
# These cells are quantities or times, which would lose their order as categories.
_QUANTITY = re.compile(
    rf"[-+<>~]?[$€£¥]?\s*[-+]?(\d+([.,]\d+)?|\d{{1,3}}([,'\s]\d{{3}})+(\.\d+)?"
    rf"|\d{{1,3}}(\.\d{{3}})+,\d+)\s*({_UNITS})?"
    r"|(\d{4}-\d\d-\d\d|\d{1,4}/\d\d?/\d{1,4}|\d\d?[.-]\d\d?[.-]\d{4}|\d\d?:\d\d)([ T:].*)?"
)


def is_gap(cell: str) -> bool:
    """Return whether a cell of a column of numbers says that the number is missing."""
    return is_missing(cell) and "inf" not in cell.lower()


def holds_words(frame: Frame, index: int) -> bool:
    """Return whether most of a column's cells, apart from gaps, are no numbers."""
    column = frame.columns[index]
    if not isinstance(column, Words) or _holds_truth_values(column):
        return False
    counts = np.bincount(column.indices, minlength=len(column.distinct))
    votes = [0 if is_gap(cell) else _vote(cell) for cell in column.distinct]
    return bool(counts @ votes > 0)


def is_mostly_unique(words: Words) -> bool:
    rows = len(words.indices)
    return rows >= ENOUGH_ROWS and 2 * len(words.distinct) > rows


def check_is_category(frame: Frame, index: int) -> None:
    """Refuse words that the user has not called a category, if they seem to be something else."""
    words, name = frame.words(index), frame.header[index]
    counts = np.bincount(words.indices, minlength=len(words.distinct))
    is_quantity = [bool(_QUANTITY.fullmatch(cell[:MAX_LABEL])) for cell in words.distinct]
    is_filled = [not is_gap(cell) for cell in words.distinct]
    remedy = (
        f'in a TOML file, under [columns], write ignore = ["{name}"] or categories = ["{name}"]'
    )
    if 2 * counts[is_quantity].sum() > counts[is_filled].sum():
        row = words.first_row_among(is_quantity) or 0
        raise frame.error(
            row,
            f"{quoted(frame.cell(row, index))} in column {name!r} is not a finite number, and "
            f"seems to be a quantity or a time. Write plain numbers; or {remedy}",
        )
    if is_mostly_unique(words):
        raise UsageError(
            f"{frame.path}: the column {name!r} has other words in most rows, as an id or a text "
            f'has. Remove it; or {remedy}, or text = "{name}" to classify by that text alone.'
        )


def category_codes(frame: Frame, index: int) -> Array:
    words = frame.words(index)
    refuse_nested(frame, index, words)
    refuse_too_long(frame, index, words, "category")
    codes: Array = np.array(list(map(code_of, words.distinct)))[words.indices]
    return codes


def refuse_nested(frame: Frame, index: int, words: Words) -> None:
    row = words.first_row_among([cell == NESTED for cell in words.distinct])
    if row is not None:
        raise frame.error(row, f"the column {frame.header[index]!r} must hold one value in a row")


def refuse_too_long(frame: Frame, index: int, words: Words, noun: str) -> None:
    row = words.first_row_among([len(cell) > MAX_LABEL for cell in words.distinct])
    if row is not None:
        raise frame.error(row, f"the {noun} {too_long(frame.cell(row, index))}")


def refuse_empty(frame: Frame, words: Words, cause: str) -> None:
    row = words.first_row_among([not cell for cell in words.distinct])
    if row is not None:
        raise frame.error(row, cause)


def numbers(frame: Frame, indices: Sequence[int], *, gaps: bool) -> list[Array]:
    """Return some columns as numbers. If `gaps` are allowed, each is NaN."""
    columns, faults = [], []
    for index in indices:
        column = frame.columns[index]
        if isinstance(column, Words):
            values, is_empty = _parsed(column)
        else:
            values = column.astype(np.float64, copy=False)
            is_empty = np.isnan(values)
        if values.min() >= -LARGEST and values.max() <= LARGEST:  # A NaN fails both tests.
            columns.append(values)
            continue
        is_sound = np.abs(values) <= LARGEST
        if gaps:
            is_sound |= is_empty
        if not is_sound.all():
            faults.append((int(is_sound.argmin()), index))
        columns.append(np.where(is_empty, np.nan, values) if is_empty.any() else values)
    if faults:
        raise _not_a_number(frame, *min(faults))
    _check_decimal_marks(frame, indices)
    return columns


def _not_a_number(frame: Frame, row: int, index: int) -> UsageError:
    cell, name = frame.cell(row, index), frame.header[index]
    remedy = "Correct it, or remove the column if it is no feature"
    if is_gap(cell):
        remedy = "Fill it in, as these samples can have no missing values"
    elif _vote(cell) > 0:
        remedy += ". If it is a category, list it in a TOML file's columns.categories"
    return frame.error(row, f"{quoted(cell)} in column {name!r} is not a finite number. {remedy}")


def _holds_truth_values(words: Words) -> bool:
    return all(cell.lower() in _TRUTH or is_gap(cell) for cell in words.distinct)


def _vote(cell: str) -> int:
    """Return 1 for a word, and −1 for a number."""
    return 1 if np.isnan(_number_or_nan(cell)) else -1


def _number_or_nan(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def _parsed(words: Words) -> tuple[Array, Array]:
    """Return each row's number or else NaN, and whether the row says that it has none."""
    if _holds_truth_values(words):
        values = np.array([_TRUTH.get(cell.lower(), np.nan) for cell in words.distinct])
    else:
        values = np.array(list(map(_number_or_nan, words.distinct)))
    is_empty = np.isnan(values)
    is_empty[is_empty] = [is_gap(words.distinct[place]) for place in np.flatnonzero(is_empty)]
    return values[words.indices], is_empty[words.indices]


def _check_decimal_marks(frame: Frame, indices: Sequence[int]) -> None:
    """Refuse a table that has commas beside points, or only commas that may mark thousands."""
    commas = [frame.decimal_comma] if frame.decimal_comma else []
    has_decimal_comma, has_points = bool(commas), False
    for index in indices:
        column = frame.columns[index]
        if not isinstance(column, Words):
            has_fractions = column.dtype.kind == "f" and np.nansum(column[:10_000] % 1) > 0
            has_points |= bool(has_fractions) and not frame.decimal_comma
            continue
        has_points |= any("." in cell and not is_gap(cell) for cell in column.distinct)
        with_commas = [cell for cell in column.distinct if "," in cell]
        has_decimal_comma |= not all(map(_THOUSANDS.fullmatch, with_commas))
        if (row := column.first_row_among(["," in cell for cell in column.distinct])) is not None:
            commas.append((row, frame.cell(row, index)))
    if commas and (has_points or not has_decimal_comma):
        row, cell = min(commas)
        raise frame.error(
            row,
            f"the comma in {quoted(cell)} may mark decimals or thousands. Write numbers with a "
            "decimal point and no grouping",
        )
