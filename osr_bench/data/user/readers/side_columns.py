"""Account for the columns that hold neither samples nor labels, whichever kind of file has them.

Each one gives the split, gives the groups, is set aside as a possible group, or is reported as
unread. Tables, JSON lines, arrays and Hugging Face data sets all pass through `account`.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from osr_bench.data.user.collection import Collection, class_name
from osr_bench.data.user.labels import is_missing
from osr_bench.data.user.readers import columns, splits, tables
from osr_bench.errors import UsageError, some

_MAX_GROUP_SIZE = 20  # On average. Larger sets of rows within one class are subclasses.


def of_table(table: tables.CsvFile, places: Sequence[int]) -> dict[str, list[str]]:
    """Return some columns for `account`. Plain measurements, which may be many, get no cells."""
    first = next(table.rows(), (0, table.header))[1]

    def matters(name: str, cell: str) -> bool:
        named = name in (table.named.split, table.named.group)
        may_group = columns.is_id(name) or columns.is_group(name) or not tables.is_number(cell)
        return named or may_group or splits.may_be_split(name, cell)

    measured = {at for at in places if not matters(table.header[at], first[at])}
    cells = table.cells([at for at in places if at not in measured])
    titles = {table.title(at): at for at in places}
    return {
        name: cells.get(name, []) for name, at in titles.items() if name in cells or at in measured
    }


def account(
    found: Collection,
    others: Mapping[str, Sequence[str]],
    named: tables.Columns,
    source: str,
    place: Callable[[int], str] | None = None,
) -> None:
    """Fill in the splits, the groups and the layout of known samples from their `others` columns.

    `place` says where a row stands in its file. By default the sample's name does.
    """
    for role, name in (("split", named.split), ("group", named.group)):
        if name and name not in others:
            raise UsageError(f"{source} has no column {name!r}, which columns.{role} names.")
    free = {
        name: cells for name, cells in others.items() if name not in (*named.ignore, named.group)
    }
    if split := named.split or splits.find(free, source):
        found.splits = splits.read(split, others[split], place or found.names.__getitem__)
        found.layout += f", splits from {split}"
    if named.group:
        found.group_column = named.group
        found.ids[named.group] = _ids(others[named.group])
        found.layout += f", groups from {named.group}"
    else:
        for name, cells in free.items():
            if cells and name != split and _may_be_group(name, ids := _ids(cells), found.labels):
                found.ids[name] = ids
    note_unread(found, [name for name in others if name not in (split, named.group)])


def note_unread(found: Collection, names: Sequence[str]) -> None:
    found.unread = list(names)
    if names:
        found.layout += f", nothing from {some([name[:40] for name in names])}"


def _ids(cells: Sequence[str]) -> list[str]:
    """Spell equal ids alike. A sample whose id is missing gets "", and is in no group."""
    spelt = {cell: "" if is_missing(cell) else class_name(cell) for cell in set(cells)}
    return [spelt[cell] for cell in cells]


def _may_be_group(name: str, ids: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether rows share an id that is more than another spelling of their class."""
    sizes = Counter(filter(None, ids))
    pairs = {pair for pair in zip(ids, labels, strict=True) if pair[0]}
    classes = len({label for _, label in pairs})
    if len(sizes) == sizes.total() or len(pairs) == classes or columns.is_label(name):
        return False
    if columns.is_id(name) or columns.is_group(name):
        return True
    is_text = any(re.search(r"[^\W\d_]", value) and not tables.is_number(value) for value in sizes)
    gives_the_label = len(pairs) == len(sizes) >= 3 * classes
    return is_text and gives_the_label and 2 <= sizes.total() / len(sizes) <= _MAX_GROUP_SIZE
