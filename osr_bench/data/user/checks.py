"""What must hold of a user's classes, and between the known samples and the unknown ones."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from osr_bench.data.user import labels
from osr_bench.data.user.collection import Collection, natural, quoted
from osr_bench.data.user.description import Description
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, choose, some

MANY_COPIES = 0.01  # of an unknown set; public data sets have fewer by accident
ALLOW = "Remove them, or set allow_duplicates = true in a TOML file."


def classes_of(
    known: Sequence[Collection], description: Description
) -> tuple[dict[str, list[str]], list[str]]:
    """The classes of each held-out set, and the known classes."""
    present = natural({label for found in known for label in found.labels})
    spellings: dict[str, str] = {}
    for name in present:
        if len(name) > 1 and (other := spellings.setdefault(name.casefold(), name)) != name:
            raise UsageError(
                f"The classes {other!r} and {name!r} differ only in case. Spell them alike."
            )
    held = {}
    for name, members in description.unknown_classes().items():
        if not members:
            raise UsageError(f"The unknown set {name!r} lists no classes.")
        held[name] = [choose("class", member, present) for member in members]
    classes = [name for name in present if not any(name in members for members in held.values())]
    if len(classes) < 2:
        raise UsageError(
            f"{description.name} needs at least two known classes, and has {len(classes)}."
        )
    if named := next((name for name in classes if name.casefold() == "unknown"), None):
        raise UsageError(
            f"A known class cannot be called {named!r}. Add `--unknown {named}`, or rename it."
        )
    if description.classes:
        listed = {choose("class", name, present) for name in description.classes}
        if others := [name for name in classes if name not in listed]:
            raise UsageError(
                f"{description.name} has classes that it does not list: {some(others)}."
            )
    elif set(classes) != {"-1", "1"}:
        _check_labels(known, set(present), classes)
    return held, classes


def _check_labels(known: Sequence[Collection], present: set[str], classes: Sequence[str]) -> None:
    """Refuse a known class whose name seems to be no class."""
    declared = {label for found in known if found.declared for label in found.labels}
    for label, cause, remedy in labels.faults(present, declared):
        if label in classes:
            found = next(found for found in known if label in found.labels)
            raise UsageError(
                f"{found.names[found.labels.index(label)]}: the label {quoted(label)} {cause}. "
                f"{remedy} If it is a class, list the classes in a TOML file, as classes = […]."
            )


def no_unknown_set(name: str, classes: Sequence[str]) -> UsageError:
    example = next(filter(labels.means_unknown, classes), classes[-1])
    return UsageError(
        f"{name} has no unknown set. Hold classes out, as in `--unknown {example}`, or name "
        "unknown sets in a TOML file. `osr-bench select` needs none."
    )


def check_apart(classes: Sequence[str], name: str, unknown: Collection) -> None:
    """Numbers do not count: every data set numbers its own classes."""
    spellings = {one.casefold() if len(one) > 1 else one: one for one in classes}
    for label in dict.fromkeys(unknown.labels):
        both = spellings.get(label.casefold() if len(label) > 1 else label)
        if both and not re.fullmatch(r"-?\d+", both):
            raise UsageError(
                f"The class {both!r} is both known and in the unknown set {name!r}: "
                f"{unknown.names[unknown.labels.index(label)]}."
            )


def check_totals(classes: Sequence[str], y: Array) -> None:
    """Refuse a class that is too small to be split. `y` is −1 for the samples of other classes."""
    total = np.bincount(y + 1, minlength=len(classes) + 1)[1:]
    for at in np.flatnonzero(total < 3).tolist():
        raise UsageError(
            f"The class {classes[at]!r} has {total[at]} samples, and needs at least 3."
        )


def check_counts(classes: Sequence[str], train: Array, test: Array, remedy: str) -> None:
    """Refuse a class with too few of the `train` or `test` labels, in which −1 is another class."""
    trained, tested = (np.bincount(y + 1, minlength=len(classes) + 1)[1:] for y in (train, test))
    for at in np.flatnonzero((tested == 0) | (trained < 2)).tolist():
        raise UsageError(
            f"The class {classes[at]!r} has {trained[at]} training and {tested[at]} test samples, "
            f"and needs at least 2 and 1. {remedy}"
        )


def copies(marks: Sequence[Array], among: Array, of: Array) -> Array:
    """The rows `among` that equal one of the rows `of`."""
    return np.asarray(among[np.any([np.isin(mark[among], mark[of]) for mark in marks], axis=0)])


def leaks(
    parts: Mapping[str, Array], marks: Sequence[Array], names: Sequence[str], *, strict: bool
) -> Iterator[str]:
    """Yields what it does not refuse. Equal vectors can be chance, so they are never `strict`."""

    def example(leaked: Array, of: Array) -> str:
        return f"such as {names[leaked[0]]} and {names[copies(marks, of, leaked[:1])[0]]}"

    train = parts["train"]
    test = np.concatenate([parts[name] for name in ("test", "validation") if name in parts])
    tested = np.unique(np.concatenate([rows for name, rows in parts.items() if name != "train"]))
    if len(leaked := copies(marks, tested, train)):
        message = f"{len(leaked)} test samples are also training samples, {example(leaked, train)}."
        if strict:
            raise UsageError(f"{message} {ALLOW}")
        yield message
    for name, rows in parts.items():
        if name.startswith("unknown/") and len(leaked := copies(marks, rows, test)):
            title = name.removeprefix("unknown/")
            yield also_known(title, len(leaked), len(rows), example(leaked, test), strict and ALLOW)


def also_known(name: str, count: int, total: int, example: str, remedy: str | bool) -> str:
    """With a `remedy`, many such samples are refused."""
    message = (
        f"{count} of the {total} samples of the unknown set {name!r} are also known samples, "
        f"{example}."
    )
    if remedy and count >= MANY_COPIES * total:
        raise UsageError(f"{message} {remedy}")
    return message
