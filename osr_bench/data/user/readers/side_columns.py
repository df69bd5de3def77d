"""Find the roles of the columns that hold neither samples nor labels, in any kind of file.

Such a column gives the split, gives the groups, is set aside as a possible group, or is reported as
unread. Tables, JSON lines, arrays and Hugging Face data sets all pass through `assign_roles`.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from osr_bench.data.user.collection import Collection, class_name
from osr_bench.data.user.labels import is_missing
from osr_bench.data.user.readers import columns, splits, tables
from osr_bench.errors import UsageError, abbreviated_list

_MAX_MEAN_GROUP_SIZE = 20  # Larger sets of rows within one class are subclasses.
_LETTER = re.compile(r"[^\W\d_]")


def from_table(table: tables.NamedColumns, indices: Sequence[int]) -> dict[str, list[str]]:
    """Return some of a table's columns for `assign_roles`.

    Columns of plain measurements, which may be many, are returned without their cells.
    """
    first_row = table.first_row()

    def may_have_a_role(index: int) -> bool:
        name, cell = table.header[index], first_row[index]
        is_named = name in (table.roles.split, table.roles.group)
        may_group = columns.is_id(name) or columns.is_group(name) or not tables.is_number(cell)
        return is_named or may_group or splits.may_be_split(name, cell)

    measurements = {index for index in indices if not may_have_a_role(index)}
    cells = table.cells([index for index in indices if index not in measurements])
    others = {}
    for index in indices:
        title = table.title(index)
        if title in cells or index in measurements:
            others[title] = cells.get(title, [])
    return others


def assign_roles(
    collection: Collection,
    others: Mapping[str, Sequence[str]],
    roles: tables.Columns,
    source: str,
    place_of: Callable[[int], str] | None = None,
) -> None:
    """Fill in the splits, the groups and the layout of known samples from the columns `others`.

    `place_of` says where a row stands in its file. By default the sample's name says so.
    """
    for role, name in (("split", roles.split), ("group", roles.group)):
        if name and name not in others:
            raise UsageError(f"{source} has no column {name!r}, which columns.{role} names.")
    taken = (*roles.ignore, roles.group)
    free = {name: cells for name, cells in others.items() if name not in taken}
    split_column = roles.split or splits.find(free, source)
    if split_column:
        place_of = place_of or collection.names.__getitem__
        collection.splits = splits.read(split_column, others[split_column], place_of)
        collection.layout += f", splits from {split_column}"
    if roles.group:
        collection.group_column = roles.group
        collection.ids[roles.group] = _ids(others[roles.group])
        collection.layout += f", groups from {roles.group}"
    else:
        for name, cells in free.items():
            if not cells or name == split_column:
                continue
            ids = _ids(cells)
            if _may_be_group(name, ids, collection.labels):
                collection.ids[name] = ids
    note_unread(collection, [name for name in others if name not in (split_column, roles.group)])


def note_unread(collection: Collection, names: Sequence[str]) -> None:
    """Note in a collection, and in its layout, that these columns gave nothing."""
    collection.unread = list(names)
    if names:
        collection.layout += f", nothing from {abbreviated_list([name[:40] for name in names])}"


def _ids(cells: Sequence[str]) -> list[str]:
    """Spell equal ids alike. A sample whose id is missing gets "", and is in no group."""
    spellings = {cell: "" if is_missing(cell) else class_name(cell) for cell in set(cells)}
    return [spellings[cell] for cell in cells]


def _may_be_group(name: str, ids: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether rows share an id that is more than another spelling of their class."""
    sizes = Counter(filter(None, ids))
    pairs = {(value, label) for value, label in zip(ids, labels, strict=True) if value}
    class_count = len({label for _, label in pairs})
    no_id_is_shared = len(sizes) == sizes.total()
    one_id_per_class = len(pairs) == class_count
    if no_id_is_shared or one_id_per_class or columns.is_label(name):
        return False
    if columns.is_id(name) or columns.is_group(name):
        return True
    is_text = any(_LETTER.search(value) and not tables.is_number(value) for value in sizes)
    one_class_per_id = len(pairs) == len(sizes)
    several_ids_per_class = len(sizes) >= 3 * class_count
    groups_are_small = 2 <= sizes.total() / len(sizes) <= _MAX_MEAN_GROUP_SIZE
    return is_text and one_class_per_id and several_ids_per_class and groups_are_small
