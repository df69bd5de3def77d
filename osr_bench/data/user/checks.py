"""Check a user's classes, and that no sample lies in two parts that must be apart."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from osr_bench.data.user import labels
from osr_bench.data.user.collection import Collection, distinct_labels, natural_sorted, quoted
from osr_bench.data.user.description import Description
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, abbreviated_list, choose

MANY_COPIES = 0.01  # This is a share of an unknown set. Public data sets have fewer by accident.
_REMOVE_OR_ALLOW = "Remove them, or set allow_duplicates = true in a TOML file."


def classes_of(
    known: Sequence[Collection], description: Description
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the classes of each held-out set, and the classes that stay known."""
    present = natural_sorted(distinct_labels(known))
    _check_spellings(present)
    held_out = {}
    for name, members in description.unknown_classes().items():
        if not members:
            raise UsageError(f"The unknown set {name!r} lists no classes.")
        held_out[name] = [choose("class", member, present) for member in members]
    unknown_classes = {member for members in held_out.values() for member in members}
    classes = [name for name in present if name not in unknown_classes]
    if len(classes) < 2:
        raise UsageError(
            f"{description.name} needs at least two known classes, and has {len(classes)}."
        )
    for name in classes:
        if name.casefold() == "unknown":
            raise UsageError(
                f"A known class cannot be called {name!r}. Add `--unknown {name}`, or rename it."
            )
    if description.classes:
        listed = {choose("class", name, present) for name in description.classes}
        if unlisted := [name for name in classes if name not in listed]:
            raise UsageError(
                f"{description.name} has classes that it does not list: "
                f"{abbreviated_list(unlisted)}."
            )
    elif set(classes) != {"-1", "1"}:
        _check_labels(known, set(present), classes)
    return held_out, classes


def _folded(name: str) -> str:
    """Return a class name without its case. Single letters keep theirs: "a" and "A" may differ."""
    return name.casefold() if len(name) > 1 else name


def _check_spellings(classes: Sequence[str]) -> None:
    """Refuse two classes whose names differ only in case, unless they are single letters."""
    spellings: dict[str, str] = {}
    for name in classes:
        if len(name) <= 1:
            continue
        first = spellings.setdefault(name.casefold(), name)
        if first != name:
            raise UsageError(
                f"The classes {first!r} and {name!r} differ only in case. Spell them alike."
            )


def _check_labels(known: Sequence[Collection], present: set[str], classes: Sequence[str]) -> None:
    """Refuse a known class whose name seems to be no class."""
    declared = distinct_labels(collection for collection in known if collection.declared)
    for label, cause, remedy in labels.faults(present, declared):
        if label in classes:
            collection = next(collection for collection in known if label in collection.labels)
            raise UsageError(
                f"{collection.first_of_class(label)}: the label {quoted(label)} {cause}. "
                f"{remedy} If it is a class, list the classes in a TOML file, as classes = […]."
            )


def no_unknown_set(name: str, classes: Sequence[str]) -> UsageError:
    """Return the error for data without an unknown set, which suggests a class to hold out."""
    example = next(filter(labels.means_unknown, classes), classes[-1])
    return UsageError(
        f"{name} has no unknown set. Hold classes out, as in `--unknown {example}`, or name "
        "unknown sets in a TOML file. `osr-bench select` needs none."
    )


def check_apart(classes: Sequence[str], name: str, unknown: Collection) -> None:
    """Refuse the unknown set `name` if it holds one of the known `classes`.

    Labels that are numbers do not count, because every data set numbers its own classes.
    """
    spellings = {_folded(known_class): known_class for known_class in classes}
    for label in dict.fromkeys(unknown.labels):
        known_class = spellings.get(_folded(label))
        if known_class and not re.fullmatch(r"-?\d+", known_class):
            raise UsageError(
                f"The class {known_class!r} is both known and in the unknown set {name!r}: "
                f"{unknown.first_of_class(label)}."
            )


def check_totals(classes: Sequence[str], y: Array) -> None:
    """Refuse a class that is too small to be split. `y` is −1 for the samples of other classes."""
    for name, total in zip(classes, _class_sizes(classes, y), strict=True):
        if total < 3:
            raise UsageError(f"The class {name!r} has {total} samples, and needs at least 3.")


def check_counts(classes: Sequence[str], y_train: Array, y_test: Array, remedy: str) -> None:
    """Refuse a class with too few training or test samples. The label −1 is another class."""
    sizes = zip(classes, _class_sizes(classes, y_train), _class_sizes(classes, y_test), strict=True)
    for name, train_size, test_size in sizes:
        if train_size < 2 or test_size < 1:
            raise UsageError(
                f"The class {name!r} has {train_size} training and {test_size} test samples, "
                f"and needs at least 2 and 1. {remedy}"
            )


def _class_sizes(classes: Sequence[str], y: Array) -> Array:
    """Count the samples of each class, and leave out those with the label −1."""
    return np.bincount(y + 1, minlength=len(classes) + 1)[1:]


def copies(fingerprints: Sequence[Array], rows: Array, originals: Array) -> Array:
    """Return the `rows` that share any of their fingerprints with one of the rows `originals`."""
    matches = [np.isin(hashes[rows], hashes[originals]) for hashes in fingerprints]
    return np.asarray(rows[np.any(matches, axis=0)])


def leaks(
    parts: Mapping[str, Array], fingerprints: Sequence[Array], names: Sequence[str], *, strict: bool
) -> Iterator[str]:
    """Yield doubts about samples that lie in two parts, or refuse those samples if `strict`.

    Equal vectors can be chance, so only images should be checked strictly.
    """

    def example(leaked: Array, originals: Array) -> str:
        original = copies(fingerprints, originals, leaked[:1])[0]
        return f"such as {names[leaked[0]]} and {names[original]}"

    train = parts["train"]
    not_train = np.unique(np.concatenate([rows for name, rows in parts.items() if name != "train"]))
    leaked = copies(fingerprints, not_train, train)
    if len(leaked):
        message = f"{len(leaked)} test samples are also training samples, {example(leaked, train)}."
        if strict:
            raise UsageError(f"{message} {_REMOVE_OR_ALLOW}")
        yield message

    known_test = np.concatenate([parts[name] for name in ("test", "validation") if name in parts])
    remedy = _REMOVE_OR_ALLOW if strict else None
    for name, rows in parts.items():
        if not name.startswith("unknown/"):
            continue
        leaked = copies(fingerprints, rows, known_test)
        if len(leaked):
            set_name = name.removeprefix("unknown/")
            yield also_known(set_name, len(leaked), len(rows), example(leaked, known_test), remedy)


def also_known(name: str, count: int, total: int, example: str, remedy: str | None) -> str:
    """Return the doubt that `count` samples of an unknown set are also known samples.

    With a `remedy`, a set that has many such samples is refused instead.
    """
    message = (
        f"{count} of the {total} samples of the unknown set {name!r} are also known samples, "
        f"{example}."
    )
    if remedy and count >= MANY_COPIES * total:
        raise UsageError(f"{message} {remedy}")
    return message
