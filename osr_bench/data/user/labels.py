"""Judge whether a label names one class. `run` and `evaluate` share these rules."""

import re
from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from osr_bench.data.user.collection import natural_sorted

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
    """This is a label that seems to be no class, with the reason and what the user can do."""

    label: str
    cause: str  # It completes the sentence "The label …".
    remedy: str


def is_missing(cell: str) -> bool:
    """Return whether a cell is what a program or a person writes in place of a value."""
    return any(mark.fullmatch(cell) for mark in (_MISSING, _MISSING_IN_A_CELL, _PLACEHOLDER))


def means_unknown(label: str) -> bool:
    """Return whether a label is a usual mark of unknown samples, such as "ood" or -1."""
    return label == "-1" or bool(_UNKNOWN.fullmatch(label))


def faults(
    labels: AbstractSet[str], declared: AbstractSet[str] = frozenset()
) -> Iterator[LabelFault]:
    """Yield the labels that seem to name no class, or several.

    The `declared` labels come from folders or from a list of class names. Somebody chose those
    names, so "None" and "orange juice" are classes there.
    """
    numbers = {int(label) for label in labels if re.fullmatch(r"-?\d{1,18}", label)}
    has_symbols = any(not re.search(r"\w", label) and not is_missing(label) for label in labels)
    bare_labels = {_bare(label) for label in labels}
    for label in natural_sorted(labels):
        # Beside a class such as "+", the label "-" is a class and no placeholder.
        is_symbol = has_symbols and bool(_PLACEHOLDER.fullmatch(label))
        in_a_cell = label not in declared and not is_symbol
        if _MISSING.fullmatch(label) or (in_a_cell and is_missing(label)):
            remedy = "Label those samples, or remove them."
            yield LabelFault(label, "usually marks a missing label", remedy)
        elif means_unknown(label) or _stands_apart(label, numbers):
            cause = "usually marks unknown samples or samples without a label"
            yield LabelFault(label, cause, f"Add `--unknown {label}`.")
        elif in_a_cell and _lists_several(label, bare_labels):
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


def _lists_several(label: str, bare_labels: AbstractSet[str]) -> bool:
    """Return whether a label is a list, judged by its parts that are labels on their own."""
    if _is_written_as_a_list(label):
        return True
    for separator, labels_needed in (("[|;]", 1), ("[,/+&]", 2), (r"[\s,]+", 2)):
        parts = {_bare(part) for part in re.split(separator, label)} - {""}
        if len(parts) > 1 and sum(part in bare_labels for part in parts) >= labels_needed:
            return True
    return False


def _is_written_as_a_list(label: str) -> bool:
    """Return whether a label is several quoted names or digits in brackets, as in [0, 1, 0]."""
    bracketed = _BRACKETS.fullmatch(label)
    if not bracketed or label[0] + label[-1] not in ("[]", "{}"):
        return False
    items = re.findall(r"""'[^']*'|"[^"]*"|[^,\s]+""", bracketed[1])
    return len(items) > 1 and all(re.fullmatch(r"""(['"]).*\1|\d""", item) for item in items)


def _bare(text: str) -> str:
    """Return a text without the spaces, brackets and quotation marks around it."""
    return text.strip(" []{}'\"")
