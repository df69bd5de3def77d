"""Read labels that come as a 0 or a 1 for each class."""

import math
from collections.abc import Callable

from osr_bench.data.user.collection import class_name
from osr_bench.dataset import Array
from osr_bench.errors import UsageError

_FLAGS = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0}


def flag_of(cell: str) -> float:
    """Return 0 or 1 for a cell that means so, and otherwise NaN."""
    return _FLAGS.get(class_name(cell).lower(), math.nan)


def indices(flags: Array, place_of: Callable[[int], str]) -> Array:
    """Return the column of the 1 in each row, and refuse a row that is not one-hot."""
    ones = (flags == 1).sum(axis=1)
    has_other_values = ones + (flags == 0).sum(axis=1) < flags.shape[1]
    if (is_wrong := has_other_values | (ones != 1)).any():
        row = int(is_wrong.argmax())
        fault = "another value than 0 and 1" if has_other_values[row] else f"{ones[row]} classes"
        raise UsageError(
            f"{place_of(row)}: the one-hot label has {fault}. Keep only the samples that have "
            "exactly one class."
        )
    class_indices: Array = flags.argmax(axis=1)
    return class_indices
