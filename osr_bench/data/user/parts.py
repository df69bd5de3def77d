"""Divide the known data into training, validation and test parts, and keep each group in one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from osr_bench.data.split import hold_out
from osr_bench.data.user import checks
from osr_bench.data.user.collection import Collection, natural_sorted
from osr_bench.data.user.readers import splits
from osr_bench.dataset import Array
from osr_bench.errors import UsageError

TEST_SHARE = 0.2  # This share of each class is tested if the user gave no split.
ENOUGH_GROUPS = 20  # With this many groups, a column that nobody named also decides validation.


@dataclass(frozen=True)
class Division:
    """A division is three masks over the known data's samples, held-out classes included."""

    train: Array
    validation: Array
    test: Array


@dataclass(frozen=True)
class KnownSamples:
    """This holds what `divide` needs to know of each sample of the known data.

    Attributes:
        collections: Where the samples came from, in order.
        codes: The index of each sample's label among all labels.
        is_known: Whether each sample's class is known, and not held out.
        content: Hashes that order the samples. The unknown sets' hashes follow at the end.
        fingerprints: Arrays like `content`. Two samples are copies if they agree in any array.
    """

    collections: Sequence[Collection]
    codes: Array
    is_known: Array
    content: Array
    fingerprints: Sequence[Array]

    def name(self, row: int) -> str:
        return [name for collection in self.collections for name in collection.names][row]

    def ids(self, column: str) -> list[str]:
        return [value for collection in self.collections for value in collection.ids_in(column)]


def user_division(known: Sequence[Collection]) -> Division | None:
    """Return the user's own parts, or None if the user set nothing aside."""
    parts = splits.completed([split for collection in known for split in collection.splits])
    validation = np.fromiter((part == "validation" for part in parts), bool)
    test = np.fromiter((part == "test" for part in parts), bool)
    if not test.any():
        return None
    if (validation | test).all():  # The methods need samples to be fitted on.
        validation[:] = False
    return Division(~validation & ~test, validation, test)


def has_training_part(known: Sequence[Collection]) -> bool:
    """Return whether the user has set aside both training samples and test samples."""
    parts = set(splits.completed([split for collection in known for split in collection.splits]))
    return "test" in parts and bool(parts - {"validation", "test"})


def test_only_classes(known: Sequence[Collection]) -> list[str]:
    """Return the classes that the user's own split leaves out of the training part."""
    if (division := user_division(known)) is None or division.test.all():
        return []
    labels = [label for collection in known for label in collection.labels]
    tested, trained = (set(compress(labels, mask)) for mask in (division.test, division.train))
    return natural_sorted(tested - trained)


def divide(
    samples: KnownSamples, user_parts: Division | None, test_share: float, *, allow_duplicates: bool
) -> tuple[Division, Array, list[str]]:
    """Return the parts, a group number for each sample, and the doubts about them.

    `test_share` of each class is tested if there are no `user_parts`.
    """
    copies = _merge_groups([hashes[: len(samples.codes)] for hashes in samples.fingerprints])
    columns, doubts = _group_columns(samples, copies, user_parts, allow_duplicates=allow_duplicates)
    groups = _merge_groups([copies, *(_number_ids(samples.ids(column)) for column in columns)])
    if user_parts is None:
        test = _draw_test(samples, groups, test_share)
        return Division(~test, np.zeros_like(test), test), groups, doubts
    validation = user_parts.validation & samples.is_known
    trained_or_tested = (user_parts.train & samples.is_known) | user_parts.test
    tied = validation & np.isin(groups, groups[trained_or_tested])
    if tied.any():
        doubts.append(
            f"Left out {tied.sum():,} of the {validation.sum():,} validation samples, such as "
            f"{samples.name(int(tied.argmax()))}. Each is a copy of a training or test sample, "
            "or is in a group with one, so it would bias the threshold."
        )
    return Division(user_parts.train, validation & ~tied, user_parts.test), groups, doubts


def in_order_of_appearance(groups: Array) -> Array:
    """Number the groups anew, so that the numbers depend on no id and no order of files."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first)).astype("<i8")[inverse]


def _group_columns(
    samples: KnownSamples, copies: Array, user_parts: Division | None, *, allow_duplicates: bool
) -> tuple[list[str], list[str]]:
    """Return the columns whose groups stay together, and the doubts about the other columns.

    A column that the description does not name counts only if the user's own split bears it out.
    """
    chosen: list[str] = []
    doubts: list[str] = []
    named_columns = {collection.group_column for collection in samples.collections}
    columns = dict.fromkeys(name for collection in samples.collections for name in collection.ids)
    for column in columns:
        is_named = column in named_columns
        ids = samples.ids(column)
        groups = _number_ids(ids)
        if not is_named and _count(_merge_groups([copies, groups])) == _count(copies):
            continue  # Only copies share an id, and copies stay together anyway.
        if user_parts is None:
            if not is_named:
                raise _unnamed_group_error(samples, column)
            chosen.append(column)
            continue
        train_groups = groups[user_parts.train & samples.is_known]
        leaked = user_parts.test & samples.is_known & np.isin(groups, train_groups)
        if leaked.any():
            message = (
                f"{leaked.sum():,} test samples share their {column!r} with training samples, such "
                f"as {ids[leaked.argmax()][:40]!r}. If such samples are alike, the scores are "
                "too high."
            )
            if is_named and not allow_duplicates:
                raise UsageError(
                    f"{message} Keep each group in one part, or give the data without a split. To "
                    "go on all the same, set allow_duplicates = true in a TOML file."
                )
            doubts.append(message)
        split_bears_it_out = not leaked.any() and _count(train_groups) >= ENOUGH_GROUPS
        if is_named or split_bears_it_out:
            chosen.append(column)
    return chosen, doubts


def _unnamed_group_error(samples: KnownSamples, column: str) -> UsageError:
    source = next(each.source for each in samples.collections if column in each.ids)
    return UsageError(
        f"{source}: several samples share a value of the column {column!r}, and a random split "
        "would put them on both sides. In a TOML file, under [columns], write "
        f'group = "{column}" to keep them together, or ignore = ["{column}"] if they are '
        "independent."
    )


def _draw_test(samples: KnownSamples, groups: Array, share: float) -> Array:
    """Draw the test samples, as a mask. A copy of an unknown sample is never trained on."""
    codes = samples.codes
    order = np.lexsort((codes, samples.content[: len(codes)]))
    _, first_of_equals = np.unique(samples.content[order], return_index=True)
    distinct = order[first_of_equals]
    drawn = distinct[hold_out(codes[distinct], share, groups[distinct])]

    held_out = np.flatnonzero(~samples.is_known)
    in_unknown_sets = np.arange(len(codes), len(samples.content))
    unknown = np.concatenate([held_out, in_unknown_sets])
    also_unknown = checks.copies(samples.fingerprints, np.flatnonzero(samples.is_known), unknown)
    return np.isin(groups, groups[np.concatenate([drawn, also_unknown])])


def _number_ids(ids: Sequence[str]) -> Array:
    """Return a number for each id. Every missing id gets a number of its own."""
    first_rows: dict[str, int] = {}
    return np.array(
        [first_rows.setdefault(value, row) if value else row for row, value in enumerate(ids)]
    )


def _merge_groups(keys: Sequence[Array]) -> Array:
    """Return group numbers under which samples that agree in any one of the keys are together."""
    first_equals = []  # For each key, every sample points to the first sample with the same value.
    for key in keys:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        first_equals.append(first[inverse])
    if all(np.array_equal(rows, first_equals[0]) for rows in first_equals):
        return first_equals[0]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(keys[0])
    starts = np.tile(np.arange(count), len(keys))
    ends = np.concatenate(first_equals)
    links = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    _, components = connected_components(links, directed=False)
    return np.asarray(components)


def _count(groups: Array) -> int:
    return len(np.unique(groups))
