"""Divide the known data into training, validation and test parts, and keep each group in one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osr_bench.data.split import hold_out
from osr_bench.data.user import checks
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.readers import splits
from osr_bench.dataset import Array
from osr_bench.errors import UsageError

TEST_SHARE = 0.2  # of each class, where the user gave no split
ENOUGH_GROUPS = 20  # for a column that nobody named to decide the validation samples too


@dataclass(frozen=True)
class Division:
    """Masks over the samples of the known data, including those of held-out classes."""

    train: Array
    validation: Array
    test: Array


@dataclass(frozen=True)
class KnownSamples:
    """What dividing needs to know of each sample of the known data.

    Attributes:
        collections: Where the samples came from, in order.
        codes: The index of each sample's label among all labels.
        is_known: Whether its class is known, and not held out.
        content: Hashes that order the samples. Those of the unknown sets follow at the end.
        marks: Arrays like `content`. Two samples are copies if they agree in one of them.
    """

    collections: Sequence[Collection]
    codes: Array
    is_known: Array
    content: Array
    marks: Sequence[Array]

    def name(self, row: int) -> str:
        return [name for found in self.collections for name in found.names][row]

    def ids(self, column: str) -> list[str]:
        return [
            value
            for found in self.collections
            for value in found.ids.get(column) or [""] * len(found.names)
        ]


def given_division(known: Sequence[Collection]) -> Division | None:
    """Return the user's own parts, or None if the user set nothing aside."""
    given = splits.completed([split for found in known for split in found.splits])
    validation, test = (
        np.fromiter((split == part for split in given), bool) for part in ("validation", "test")
    )
    if not test.any():
        return None
    if (validation | test).all():  # The methods need samples to be fitted on.
        validation[:] = False
    return Division(~validation & ~test, validation, test)


def divide(
    samples: KnownSamples, given: Division | None, *, allow_duplicates: bool
) -> tuple[Division, Array, list[str]]:
    """Return the parts, a group number for each sample, and the doubts about them."""
    copies = _joined([mark[: len(samples.codes)] for mark in samples.marks])
    columns, doubts = _group_columns(samples, copies, given, allow_duplicates=allow_duplicates)
    groups = _joined([copies, *(_numbered(samples.ids(column)) for column in columns)])
    if given is None:
        test = _drawn_test(samples, groups)
        return Division(~test, np.zeros_like(test), test), groups, doubts
    validation = given.validation & samples.is_known
    used = (given.train & samples.is_known) | given.test
    if (tied := validation & np.isin(groups, groups[used])).any():
        doubts.append(
            f"Left out {tied.sum():,} of the {validation.sum():,} validation samples, such as "
            f"{samples.name(int(tied.argmax()))}. Each is a copy of a training or test sample, "
            "or is in a group with one, so it would bias the threshold."
        )
    return Division(given.train, validation & ~tied, given.test), groups, doubts


def in_order_of_appearance(groups: Array) -> Array:
    """Number the groups anew, so that the numbers depend on no id and no order of files."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first)).astype("<i8")[inverse]


def _group_columns(
    samples: KnownSamples, copies: Array, given: Division | None, *, allow_duplicates: bool
) -> tuple[list[str], list[str]]:
    """Return the columns whose groups stay together, and the doubts about the others.

    A column that the description does not name counts only if the user's own split bears it out.
    """
    chosen, doubts = [], []
    named = {found.group_column for found in samples.collections}
    for column in dict.fromkeys(name for found in samples.collections for name in found.ids):
        ids = _numbered(texts := samples.ids(column))
        if column not in named and _count(_joined([copies, ids])) == _count(copies):
            continue
        if given is None:
            if column not in named:
                raise _undeclared(samples, column)
            chosen.append(column)
            continue
        train = given.train & samples.is_known
        if (both := given.test & samples.is_known & np.isin(ids, ids[train])).any():
            message = (
                f"{both.sum():,} test samples share their {column!r} with training samples, such "
                f"as {texts[both.argmax()][:40]!r}. If such samples are alike, the scores are "
                "too high."
            )
            if column in named and not allow_duplicates:
                raise UsageError(
                    f"{message} Keep each group in one part, or give the data without a split. To "
                    "go on all the same, set allow_duplicates = true in a TOML file."
                )
            doubts.append(message)
        if column in named or (not both.any() and _count(ids[train]) >= ENOUGH_GROUPS):
            chosen.append(column)
    return chosen, doubts


def _undeclared(samples: KnownSamples, column: str) -> UsageError:
    source = next(found.source for found in samples.collections if column in found.ids)
    return UsageError(
        f"{source}: several samples share a value of the column {column!r}, and a random split "
        "would put them on both sides. In a TOML file, under [columns], write "
        f'group = "{column}" to keep them together, or ignore = ["{column}"] if they are '
        "independent."
    )


def _drawn_test(samples: KnownSamples, groups: Array) -> Array:
    """Draw the test samples. A copy of an unknown sample is never trained on."""
    codes, count = samples.codes, len(samples.codes)
    order = np.lexsort((codes, samples.content[:count]))
    distinct = order[np.unique(samples.content[order], return_index=True)[1]]
    drawn = distinct[hold_out(codes[distinct], TEST_SHARE, groups[distinct])]
    unknown = np.concatenate(
        [np.flatnonzero(~samples.is_known), np.arange(count, len(samples.content))]
    )
    also_unknown = checks.copies(samples.marks, np.flatnonzero(samples.is_known), unknown)
    return np.isin(groups, groups[np.concatenate([drawn, also_unknown])])


def _numbered(ids: Sequence[str]) -> Array:
    """Return a number for each id. Every missing id gets a number of its own."""
    first: dict[str, int] = {}
    return np.array(
        [first.setdefault(value, row) if value else row for row, value in enumerate(ids)]
    )


def _joined(keys: Sequence[Array]) -> Array:
    """Return group numbers under which samples that agree in any one of the keys are together."""
    firsts = []
    for key in keys:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    if all(np.array_equal(first, firsts[0]) for first in firsts):
        return firsts[0]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(keys[0])
    ends = np.tile(np.arange(count), len(keys)), np.concatenate(firsts)
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def _count(groups: Array) -> int:
    return len(np.unique(groups))
