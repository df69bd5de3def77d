"""Whether a label names one class. `run` and `evaluate` judge labels by these same rules."""

import re
from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from osr_bench.data.user.collection import natural

_MISSING = re.compile(r"|[-+]?(nan|inf)|<na>|#n/a|(un|not[ _-]?)label+ed|no[ _-]?label", re.I)
_MISSING_IN_A_CELL = re.compile(r"NA|N/A|n/a|None|null|NULL|NaT|\\N|\[\]|[Mm]issing|#[A-Z/0]+[!?]")
_PLACEHOLDER = re.compile(r"[?.–—_-]+")
_UNKNOWN = re.compile(
    r"<?(unknowns?|unk|ood|oos|outliers?|unseen|open[ _-]?set"
    r"|out[ _-]?of[ _-]?(distribution|domain|scope))>?",
    re.I,
)
_SENTINEL = re.compile(r"99+|255|65535")
_BRACKETS = re.compile(r"[\[({](.*)[\])}]", re.S)


class LabelFault(NamedTuple):
    label: str
    cause: str  # It completes the sentence "The label …".
    remedy: str


def is_missing(cell: str) -> bool:
    """Return whether a cell is what a program or a person writes in place of a value."""
    return any(mark.fullmatch(cell) for mark in (_MISSING, _MISSING_IN_A_CELL, _PLACEHOLDER))


def means_unknown(label: str) -> bool:
    return label == "-1" or bool(_UNKNOWN.fullmatch(label))


def faults(
    labels: AbstractSet[str], declared: AbstractSet[str] = frozenset()
) -> Iterator[LabelFault]:
    """Yield the labels that seem to name no class, or several.

    The `declared` labels come from folders or from a list of class names. Somebody chose those
    names, so "None" and "orange juice" are classes there.
    """
    numbers = {int(label) for label in labels if re.fullmatch(r"-?\d{1,18}", label)}
    symbols = {label for label in labels if not re.search(r"\w", label) and not is_missing(label)}
    alone = {_bare(label) for label in labels}
    for label in natural(labels):
        is_symbol = bool(symbols and _PLACEHOLDER.fullmatch(label))  # as "-" is beside "+"
        in_a_cell = label not in declared and not is_symbol
        if _MISSING.fullmatch(label) or (in_a_cell and is_missing(label)):
            remedy = "Label those samples, or remove them."
            yield LabelFault(label, "usually marks a missing label", remedy)
        elif means_unknown(label) or _stands_apart(label, numbers):
            cause = "usually marks unknown samples or samples without a label"
            yield LabelFault(label, cause, f"Add `--unknown {label}`.")
        elif in_a_cell and _lists_several(label, alone):
            remedy = "Keep only the samples that have one label."
            yield LabelFault(label, "seems to list several labels", remedy)


def _stands_apart(label: str, numbers: AbstractSet[int]) -> bool:
    """Return whether a label is a number such as -1 or 255, outside the numbers of the classes."""
    if re.fullmatch(r"-\d{1,18}", label):
        is_a_scale = numbers == {-number for number in numbers}
        return not is_a_scale and all(other >= -1 for other in numbers - {int(label)})
    if _SENTINEL.fullmatch(label) and len(label) <= 18:
        others = numbers - {int(label)}
        return len(others) > 1 and 2 * max(others) < int(label)
    return False


def _lists_several(label: str, alone: AbstractSet[str]) -> bool:
    """Return whether a label is a list, judged by its parts that are labels on their own."""
    if (inside := _BRACKETS.fullmatch(label)) and label[0] + label[-1] in ("[]", "{}"):
        parts = re.findall(r"""'[^']*'|"[^"]*"|[^,\s]+""", inside[1])
        if len(parts) > 1 and all(re.fullmatch(r"""(['"]).*\1|\d""", part) for part in parts):
            return True
    for separator, needed in (("[|;]", 1), ("[,/+&]", 2), (r"[\s,]+", 2)):
        parts = list({_bare(part) for part in re.split(separator, label)} - {""})
        if len(parts) > 1 and sum(part in alone for part in parts) >= needed:
            return True
    return False


def _bare(text: str) -> str:
    return text.strip(" []{}'\"")
