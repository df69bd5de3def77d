"""Turn table rows into vectors, by what scikit-learn's transformers learn from training rows."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from osr_bench.core.schema import Frozen
from osr_bench.data.categories import code_of, spellings
from osr_bench.dataset import Array
from osr_bench.samples.rows import Rows
from osr_bench.samples.vectors import LARGEST

MAX_CATEGORIES = 100  # A column's rarer categories are encoded as unseen ones are.


class TableEncoding(Frozen):
    """The encoding of one table, as plain data that a model can store.

    A vector holds the standardised numbers, then a flag for each column in which training rows
    lacked a number, and then a flag for each category. An unseen category sets no flag.

    Attributes:
        number_columns: The places of the numbers in a row.
        medians: The value that stands in for each missing number.
        means: The mean of each column of numbers, after those values are filled in.
        scales: The standard deviation of each such column, or 1 if it is constant.
        flagged: The columns that have a flag for a missing number, counted among the numbers.
        category_columns: The places of the categories in a row.
        words: An index for each spelling of a category that has a flag, in any column.
        flags: The column of each category's flag, counted among the categories, and its index.
    """

    number_columns: tuple[int, ...]
    medians: tuple[float, ...]
    means: tuple[float, ...]
    scales: tuple[float, ...]
    flagged: tuple[int, ...]
    category_columns: tuple[int, ...]
    words: dict[str, int]
    flags: tuple[tuple[int, int], ...]

    @classmethod
    def fit(cls, train: Rows, category_columns: Sequence[int], words: Iterable[str]) -> Self:
        """Fit the encoding on training rows. `words` must include the names of their categories."""
        x = train.whole()
        number_columns = [index for index in range(x.shape[1]) if index not in category_columns]
        statistics = [_statistics(x[:, [index]]) for index in number_columns]
        codes_by_column = [_commonest(x[:, [index]]) for index in category_columns]
        codes = sorted({code for column in codes_by_column for code in column})
        index_of = {code: index for index, code in enumerate(codes)}
        kept_words = sorted(word for word in words if code_of(word) in index_of)
        return cls(
            number_columns=tuple(number_columns),
            medians=tuple(median for median, _, _, _ in statistics),
            means=tuple(mean for _, mean, _, _ in statistics),
            scales=tuple(scale for _, _, scale, _ in statistics),
            flagged=tuple(place for place, (*_, has_gaps) in enumerate(statistics) if has_gaps),
            category_columns=tuple(category_columns),
            words={
                spelling: index_of[code_of(word)]
                for word in kept_words
                for spelling in sorted(spellings(word))
            },
            flags=tuple(
                (place, index_of[code])
                for place, column in enumerate(codes_by_column)
                for code in column
            ),
        )

    @property
    def width(self) -> int:
        return len(self.number_columns) + len(self.flagged) + len(self.flags)

    def numbers(self, x: Array) -> Array:
        return np.ascontiguousarray(x[:, list(self.number_columns)])

    def word_indices(self, x: Array) -> Array:
        """Return the index in `words` of each category of some rows, or −1 for any other word."""
        codes = x[:, list(self.category_columns)]
        known = np.array([*self._codes, np.inf])
        indices = known.searchsorted(codes)
        return np.ascontiguousarray(np.where(known[indices] == codes, indices, -1), np.int64)

    def vectors(self, x: Array) -> Array:
        """Encode some rows."""
        numbers = self.numbers(x)
        is_missing = np.isnan(numbers)
        standardised = (np.where(is_missing, self.medians, numbers) - self.means) / self.scales
        columns, indices = np.array(self.flags, int).reshape(-1, 2).T
        blocks = [
            standardised.clip(-LARGEST, LARGEST),
            is_missing[:, list(self.flagged)],
            self.word_indices(x)[:, columns] == indices,
        ]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    @cached_property
    def _codes(self) -> tuple[float, ...]:
        return tuple(sorted(set(map(code_of, self.words))))


def _statistics(column: Array) -> tuple[float, float, float, bool]:
    """Return a column's median, its mean and its scale, and whether it lacks any number."""
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import StandardScaler

    with warnings.catch_warnings(action="ignore"):
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        scaler = StandardScaler().fit(imputer.fit_transform(column))
    median, mean, scale = imputer.statistics_[0], scaler.mean_[0], scaler.scale_[0]
    return float(median), float(mean), float(scale), bool(np.isnan(column).any())


def _commonest(column: Array) -> list[float]:
    """Return the codes of a column's most frequent categories, in rising order."""
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(max_categories=MAX_CATEGORIES + 1).fit(column)
    (rare,) = encoder.infrequent_categories_
    codes: list[float] = np.setdiff1d(encoder.categories_[0], [] if rare is None else rare).tolist()
    return codes
