"""Which columns of a table are features. One that gives the label away must not be."""

import re
from collections.abc import Iterator

import numpy as np

from osr_bench.data.own import tables
from osr_bench.data.own.collection import Collection
from osr_bench.errors import UsageError, choose

NOT_FEATURES = ("", "id", "index", "unnamed:_0")
ENOUGH_ROWS = 20  # for a column's values to say what it is

_THINGS = "image|img|file|sample|row|record|case|patient|subject|user|customer|passenger"
_ID = re.compile(rf"(.+_)?(id|idx|uid|uuid)|id_.+|({_THINGS})_?(id|no|nr|num|number|index)")
_LABEL = re.compile(
    rf"((true|fine|coarse|original|encoded|numeric)_)?({'|'.join(tables.LABEL[:-1])})"
    r"(_?(id|idx|index|num|code|encoded|name))?"
)


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name)) and not _LABEL.fullmatch(name)


def features_of(table: tables.CsvFile) -> tuple[str, ...]:
    named, roles = table.named, table.role_columns()
    others = [name for at, name in enumerate(table.header) if at not in roles]
    kind = f"column of {table.path.name}"
    if named.features:
        return tuple(choose(kind, name, others) for name in named.features)
    ignored = {*NOT_FEATURES, *(choose(kind, name, others) for name in named.ignore)}
    if not (features := tuple(name for name in others if name not in ignored)):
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
    classes, firsts, y = np.unique(found.labels, return_index=True, return_inverse=True)
    for name, values in zip(found.features, found.vectors.whole().T, strict=True):
        count, whole = len(np.unique(values)), bool((values == np.rint(values)).all())
        steps = np.diff(values)
        ordered = (steps > 0).all() or (steps < 0).all()
        if whole and count == len(values):
            if ordered or np.ptp(values) == count - 1 or name.endswith("id"):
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


def _refusal(table: tables.CsvFile, name: str, cause: str) -> UsageError:
    return UsageError(
        f"{table.path}: the column {name!r} {cause}. Remove it; or in a TOML file, under "
        f'[columns], write ignore = ["{name}"], or list the features if it is one.'
    )
