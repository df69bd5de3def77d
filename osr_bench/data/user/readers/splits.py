"""Find and read the column that gives each row's part. `run` and `evaluate` share it."""

import re
from collections.abc import Callable, Mapping, Sequence

from osr_bench.data.user.collection import SPLITS, class_name, quoted
from osr_bench.errors import UsageError

NAMES = ("split", "subset", "set", "partition")
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

# A flag is a column of true and false with a name such as is_test or train_set.
_FLAG = re.compile(rf"(?:i[sn]_?)?({'|'.join(SPLITS)})(?:_?(?:set|split|image|img|sample))?")
_PART_WORDS = SPLITS | dict.fromkeys(("eval", "evaluation", "holdout"), "test")
_MAX_VALUES = 10  # A column with more different values is free text, whatever words it holds.
_NO_SPLIT = "If the column is no split, remove it, or list it in a description's columns.ignore."


def may_be_split(name: str, first_cell: str) -> bool:
    """Return whether `find` must see a column's cells, so that most features are never text."""
    named_as_split = name in NAMES or "split" in name.split("_") or _FLAG.fullmatch(name)
    return bool(named_as_split or _parts_mentioned(first_cell))


def find(columns: Mapping[str, Sequence[str]], source: str) -> str | None:
    """Return the name of the column that says how to split, by its name or else by its cells."""
    for name in NAMES:
        if name in columns:
            return name
    candidates = [name for name, cells in columns.items() if divides_rows(name, cells)]
    if len(candidates) > 1:
        raise UsageError(
            f"{source}: the columns {candidates[0]!r} and {candidates[1]!r} both seem to say how "
            "to split. Add a column `split` with train, validation or test in each row."
        )
    return candidates[0] if candidates else None


def names_parts(cells: Sequence[str]) -> bool:
    """Return whether every cell is a word for the training, validation or test part."""
    return all(cell.lower() in SPLITS for cell in cells)


def divides_rows(name: str, cells: Sequence[str]) -> bool:
    """Return whether a column is a flag such as is_test, or holds the names of several parts."""
    values = set(cells)
    if not 2 <= len(values) <= _MAX_VALUES:
        return False
    if _flagged_part(name, values):
        return True
    if "split" in name.split("_") and len(values) <= 3:
        return True
    mentions = [parts for parts in map(_parts_mentioned, values) if parts]
    distinct_parts = {part for parts in mentions for part in parts}
    return len(mentions) > 1 and len(distinct_parts) > 1


def read(name: str, cells: Sequence[str], place_of: Callable[[int], str]) -> list[str]:
    """Return "train", "validation" or "test" for each cell. `place_of` locates a row."""
    if part := _flagged_part(name, set(cells)):
        flags = [TRUTH[class_name(cell).lower()] for cell in cells]
        if part == "validation" and "valid" in name and 2 * sum(flags) > len(flags):
            raise UsageError(
                f"{place_of(flags.index(True))}: the column {name!r} is true in most rows, so it "
                "may mark sound rows and not validation rows. Add a column `split` with train, "
                f"validation or test in each row. {_NO_SPLIT}"
            )
        other_part = "test" if part == "train" else "train"
        return [part if flag else other_part for flag in flags]
    for row, cell in enumerate(cells):
        if cell.lower() not in SPLITS:
            raise UsageError(
                f"{place_of(row)}: the split {quoted(cell)} in the column {name!r} is not train, "
                f"validation or test. Write one of those words. {_NO_SPLIT}"
            )
    return [SPLITS[cell.lower()] for cell in cells]


def completed(splits: Sequence[str]) -> list[str]:
    """Return the parts as they are used: beside training rows alone, validation rows are tested."""
    if set(splits) == {"train", "validation"}:
        return ["test" if split == "validation" else split for split in splits]
    return list(splits)


def within(part: str, splits: Sequence[str]) -> list[str]:
    """Return the parts of rows whose file or folder is `part`, and which may name their own.

    The validation rows of a training or test file stay validation rows.
    """
    if set(splits) == {part, "validation"}:
        return list(splits)
    return [part] * len(splits)


def _flagged_part(name: str, values: set[str]) -> str | None:
    """Return the part whose rows a flag such as is_test marks, or None if the column is no flag."""
    flag = _FLAG.fullmatch(name)
    if flag and all(class_name(value).lower() in TRUTH for value in values):
        return SPLITS[flag[1]]
    return None


def _parts_mentioned(cell: str) -> set[str]:
    """Return the parts that a short cell names, such as the test part in "PublicTest"."""
    if len(cell) > 30:
        return set()
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", cell)]
    return {_PART_WORDS[word] for word in words if word in _PART_WORDS}
