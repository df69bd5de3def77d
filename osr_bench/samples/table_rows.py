"""Rows of a table with categories or missing values, stored as float64 arrays (columns,).

A missing number is NaN. A category is a number that `data.categories.code_of` makes of its name.
"""

from osr_bench.samples.kind import SampleKind


class TableRows(SampleKind):
    """A `TableEncoding` turns these samples into the vectors that networks and methods see."""

    name = "table rows"
    dtype = "float64"
