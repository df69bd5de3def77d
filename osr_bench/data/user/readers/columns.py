"""Decide which columns of a table are features, and refuse a feature that gives the label away."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

import numpy as np

from osr_bench.data.categories import code_of
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.readers import splits, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, choose

ENOUGH_ROWS = 20  # With fewer rows, a column's values do not show what the column is.
SAMPLE = 1000  # This many rows are enough to clear most columns of suspicion.

# These are the names that pandas, Arrow and R give to row numbers that were saved without a name.
_ROW_NUMBER = re.compile(r"|id|index|(unnamed:_\d+|__index_level_\d+__|\.\.\.\d+)(\.\d+|_[xy])*")
_GROUP = re.compile(
    r"(patient|subject|participant|lesion|speaker|writer|video|session|study|slide|group)s?(_name)?"
)
_FOLD = re.compile(r"((cv|k|strat|stratified)_?)?fold(_?(id|idx|no|number))?")
_NOUNS = "image|img|file|sample|row|record|case|patient|subject|user|customer|passenger"
_ID = re.compile(rf"(.+_)?(id|idx|uid|uuid)|id_.+|({_NOUNS})_?(id|no|nr|num|number|index)")
_LABEL = re.compile(
    rf"((true|fine|coarse|original|encoded|numeric)_)?({'|'.join(tables.LABEL_WORDS)})"
    r"(_?(id|idx|index|num|code|encoded|name|text))?"
)


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name)) and not is_label(name)


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))


def is_group(name: str) -> bool:
    return bool(_GROUP.fullmatch(name) or _FOLD.fullmatch(name))


def is_row_number(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(name))


def role_columns(table: tables.NamedColumns) -> set[int]:
    """Return the indices of the columns that give the label, the split and the group."""
    roles = table.roles
    first_row = table.first_row()
    indices = {table.label_index(labelled=True)}
    if roles.group:
        indices.add(table.index_of([roles.group]))
    if roles.split:
        indices.add(table.index_of([roles.split]))
    else:
        taken = {*roles.features, *roles.ignore}
        candidates = []
        for index, name in enumerate(table.header):
            is_free = index not in indices and name not in taken
            if is_free and splits.may_be_split(name, first_row[index]):
                candidates.append(index)
        split = splits.find(table.cells(candidates), str(table.path))
        indices.update(index for index in candidates if table.title(index) == split)
    return {index for index in indices if index is not None}


def features_of(table: tables.NamedColumns) -> tuple[str, ...]:
    """Return the features that the user listed, or else every column that has no other role."""
    with_a_role = role_columns(table)
    others = [name for index, name in enumerate(table.header) if index not in with_a_role]
    if table.roles.features:
        noun = f"column of {table.path.name}"
        return tuple(choose(noun, name, others) for name in table.roles.features)
    ignored = set(map(table.named_by_user, table.roles.ignore))
    features = tuple(name for name in others if name not in ignored and not is_row_number(name))
    if not features:
        raise UsageError(f"{table.path} has neither a `path` column nor columns of features.")
    for name in features:
        if is_label(name):
            raise _refusal(table, name, "is a second label, to judge by its name")
        if is_id(name):
            raise _refusal(table, name, "is an id, to judge by its name")
    return features


def check_values(
    table: tables.NamedColumns, collection: Collection, features: Mapping[str, Array]
) -> Iterator[str]:
    """Refuse a feature whose values must be ids or labels, and yield doubts about other features.

    Features that the user listed are not checked.
    """
    assert collection.vectors is not None
    if table.roles.features or len(collection.labels) < ENOUGH_ROWS:
        return
    class_numbers = {label: number for number, label in enumerate(dict.fromkeys(collection.labels))}
    class_count = len(class_numbers)
    y = np.fromiter(map(class_numbers.__getitem__, collection.labels), int)
    member_of_class = np.zeros(class_count, int)
    member_of_class[y] = np.arange(len(y))
    rows = collection.vectors

    @cache
    def distinct_rows() -> int:
        return len(set(rows.names().tolist())) if len(features) > 1 else len(rows)

    for name, values in features.items():
        if name in collection.categories and _spells_labels(values, class_numbers, y):
            raise _refusal(table, name, "repeats the label")
        may_be_a_role = is_group(name) or name == "y"
        if not may_be_a_role and _is_plainly_measured(values[:SAMPLE], y[:SAMPLE], len(y)):
            continue
        values = np.nan_to_num(values, nan=0.5)  # A gap is one more value, and no whole number.
        distinct = len(np.unique(values))
        are_integers = bool((values == np.rint(values)).all())
        steps = np.diff(values)
        are_ordered = (steps > 0).all() or (steps < 0).all()
        named_as_group = _FOLD.fullmatch(name) or (_GROUP.fullmatch(name) and distinct >= 5)
        if are_integers and _numbers_rows(values, distinct, distinct_rows):
            raise _refusal(table, name, "numbers the rows, as an id does")
        if are_integers and named_as_group:
            raise _refusal(table, name, "groups the rows, to judge by its name")
        if are_integers and distinct == len(values):
            if are_ordered or name.endswith("id"):
                raise _refusal(table, name, "numbers the rows, as an id does")
            if distinct >= 5 * ENOUGH_ROWS:
                yield f"The feature {name!r} is another whole number in every row, as an id is."
        elif are_ordered:
            yield f"The feature {name!r} follows the order of the rows, as an id or a time does."
        elif distinct > 1 and (values == values[member_of_class][y]).all():
            if are_integers and distinct == class_count == np.ptp(values) + 1:
                raise _refusal(table, name, "numbers the classes, as a second label does")
            yield f"The feature {name!r} never varies within a class, as if made from the label."
        elif name == "y" and are_integers and 1 < distinct <= class_count:
            raise _refusal(table, name, "may be a second label")


def _is_plainly_measured(values: Array, y: Array, row_count: int) -> bool:
    """Return whether the first rows clear a column, as no id and no label could start so.

    They vary within a class, in no order, and hold fractions or else only a few values.
    """
    steps = np.diff(values)
    varies_in_a_class = (np.abs(steps[y[1:] == y[:-1]]) > 0).any()
    has_no_order = (steps < 0).any() and (steps > 0).any()
    has_few_values = row_count > SAMPLE and 10 * len(np.unique(values)) < SAMPLE
    return bool(varies_in_a_class and has_no_order and ((values % 1 > 0).any() or has_few_values))


def _spells_labels(codes: Array, labels: Iterable[str], y: Array) -> bool:
    return bool((codes == np.array(list(map(code_of, labels)))[y]).all())


def _numbers_rows(values: Array, distinct: int, distinct_rows: Callable[[], int]) -> bool:
    """Return whether whole numbers count the rows, even rows that were shuffled or repeated since.

    `distinct` is the number of different values, and `distinct_rows` counts the different rows.
    """
    if distinct < ENOUGH_ROWS or 4 * distinct < len(values):
        return False
    span = np.ptp(values) + 1
    # Measurements that lie this close together would coincide somewhere, as birthdays do.
    are_dense = span == distinct or distinct**2 > 20 * span
    if are_dense and distinct == distinct_rows():
        return True
    return bool((np.diff(values) == 1).mean() > 0.9)


def _refusal(table: tables.NamedColumns, name: str, cause: str) -> UsageError:
    return UsageError(
        f"{table.path}: the column {name!r} {cause}. Remove it; or in a TOML file, under "
        f'[columns], write ignore = ["{name}"], or group = "{name}" if rows with the same value '
        "belong together, or list the features if it is one."
    )
