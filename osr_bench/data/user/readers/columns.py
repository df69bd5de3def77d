"""Which columns of a table are features. One that gives the label away must not be."""

import re
from collections.abc import Iterator

import numpy as np

from osr_bench.data.user.collection import Collection
from osr_bench.data.user.readers import splits, tables
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, choose

ENOUGH_ROWS = 20  # for a column's values to say what it is

# These are the names that pandas, Arrow and R give to row numbers that were saved without a name.
_ROW_NUMBER = re.compile(r"|id|index|(unnamed:_\d+|__index_level_\d+__|\.\.\.\d+)(\.\d+|_[xy])*")
_GROUP = re.compile(
    r"(patient|subject|participant|lesion|speaker|writer|video|session|study|slide|group)s?(_name)?"
)
_FOLD = re.compile(r"((cv|k|strat|stratified)_?)?fold(_?(id|idx|no|number))?")
_THINGS = "image|img|file|sample|row|record|case|patient|subject|user|customer|passenger"
_ID = re.compile(rf"(.+_)?(id|idx|uid|uuid)|id_.+|({_THINGS})_?(id|no|nr|num|number|index)")
_LABEL = re.compile(
    rf"((true|fine|coarse|original|encoded|numeric)_)?({'|'.join(tables.LABEL[:-1])})"
    r"(_?(id|idx|index|num|code|encoded|name))?"
)


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name)) and not _LABEL.fullmatch(name)


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))


def is_group(name: str) -> bool:
    return bool(_GROUP.fullmatch(name) or _FOLD.fullmatch(name))


def is_row_number(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(name))


def role_columns(table: tables.CsvFile) -> set[int]:
    """Return the places of the columns that give the label, the split and the group."""
    named, first = table.named, next(table.rows(), (0, table.header))[1]
    roles = {table.label_at(labelled=True), table.column([named.group] if named.group else [])}
    if named.split:
        roles.add(table.column([named.split]))
    else:
        taken = {*named.features, *named.ignore}
        possible = [
            at
            for at, name in enumerate(table.header)
            if at not in roles and name not in taken and splits.may_be_split(name, first[at])
        ]
        split = splits.find(table.cells(possible), str(table.path))
        roles.update(at for at in possible if table.title(at) == split)
    return {at for at in roles if at is not None}


def features_of(table: tables.CsvFile) -> tuple[str, ...]:
    named, roles = table.named, role_columns(table)
    others = [name for at, name in enumerate(table.header) if at not in roles]
    kind = f"column of {table.path.name}"
    if named.features:
        return tuple(choose(kind, name, others) for name in named.features)
    ignored = {choose(kind, name, table.header) for name in named.ignore}
    features = tuple(name for name in others if name not in ignored and not is_row_number(name))
    if not features:
        raise UsageError(f"{table.path} has neither a `path` column nor columns of features.")
    for name in features:
        if _LABEL.fullmatch(name):
            raise _refusal(table, name, "is a second label, to judge by its name")
        if is_id(name):
            raise _refusal(table, name, "is an id, to judge by its name")
    return features


def check_values(table: tables.CsvFile, found: Collection) -> Iterator[str]:
    """Refuses what must be an id or a label, and yields its doubts about the rest."""
    assert found.vectors is not None
    if table.named.features or len(found.labels) < ENOUGH_ROWS:
        return
    index = {label: at for at, label in enumerate(dict.fromkeys(found.labels))}
    y = np.array([index[label] for label in found.labels])
    classes, firsts = np.unique(y, return_index=True)
    x = found.vectors.whole()
    distinct = len({hash(row.tobytes()) for row in x}) if x.shape[1] > 1 else len(x)
    for name, values in zip(found.features, x.T, strict=True):
        count, whole = len(np.unique(values)), bool((values == np.rint(values)).all())
        steps = np.diff(values)
        ordered = (steps > 0).all() or (steps < 0).all()
        if whole and _numbers_rows(values, count, distinct):
            raise _refusal(table, name, "numbers the rows, as an id does")
        if whole and (_FOLD.fullmatch(name) or (_GROUP.fullmatch(name) and count >= 5)):
            raise _refusal(table, name, "groups the rows, to judge by its name")
        if whole and count == len(values):
            if ordered or name.endswith("id"):
                raise _refusal(table, name, "numbers the rows, as an id does")
            if count >= 5 * ENOUGH_ROWS:
                yield f"The feature {name!r} is another whole number in every row, as an id is."
        elif ordered:
            yield f"The feature {name!r} follows the order of the rows, as an id or a time does."
        elif count > 1 and (values == values[firsts][y]).all():
            if whole and count == len(classes) == np.ptp(values) + 1:
                raise _refusal(table, name, "numbers the classes, as a second label does")
            yield f"The feature {name!r} never varies within a class, as if made from the label."
        elif name == "y" and whole and 1 < count <= len(classes):
            raise _refusal(table, name, "may be a second label")


def _numbers_rows(values: Array, count: int, distinct: int) -> bool:
    """Return whether whole numbers count the rows, even rows that were shuffled or repeated since.

    `count` is the number of different values, and `distinct` that of different rows.
    """
    if count < ENOUGH_ROWS or 4 * count < len(values):
        return False
    span = np.ptp(values) + 1
    # Measurements that lie this close together would coincide somewhere, as birthdays do.
    never_coincide = count == distinct and (span == count or count**2 > 20 * span)
    return bool(never_coincide or (np.diff(values) == 1).mean() > 0.9)


def _refusal(table: tables.CsvFile, name: str, cause: str) -> UsageError:
    return UsageError(
        f"{table.path}: the column {name!r} {cause}. Remove it; or in a TOML file, under "
        f'[columns], write ignore = ["{name}"], or group = "{name}" if rows with the same value '
        "belong together, or list the features if it is one."
    )
