"""Check a user's classes, and that no sample lies in two parts that must be apart."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from osr_bench.data.spec import TEST_ONLY
from osr_bench.data.user import labels
from osr_bench.data.user.collection import Collection, distinct_labels, natural_sorted, quoted
from osr_bench.data.user.description import Description
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, abbreviated_list, choose

MANY_COPIES = 0.01  # This is a share of an unknown set. Public data sets have fewer by accident.
MAX_NAMED = 200  # A message names this many classes.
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


def folded(name: str) -> str:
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


def no_unknown_set(name: str, classes: Sequence[str], test_only: Sequence[str]) -> UsageError:
    """Return the error for data without an unknown set, which suggests classes to hold out."""
    if test_only:
        return _only_tested(test_only, ())
    example = next(filter(labels.means_unknown, classes), classes[-1])
    return UsageError(
        f"{name} has no unknown set. Hold classes out, as in `--unknown {example}`, draw "
        "the known ones with --known-share, or name unknown sets in a TOML file. `osr-bench "
        "select` needs none."
    )


def check_apart(classes: Sequence[str], name: str, unknown: Collection) -> None:
    """Refuse the unknown set `name` if it holds one of the known `classes`.

    Labels that are numbers do not count, because every data set numbers its own classes.
    """
    spellings = {folded(known_class): known_class for known_class in classes}
    for label in dict.fromkeys(unknown.labels):
        known_class = spellings.get(folded(label))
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


def check_user_split(classes: Sequence[str], y_train: Array, y_test: Array) -> list[str]:
    """Refuse the classes that the user's own split gives too few training samples.

    Return a doubt if it gives some classes no test samples. The label −1 is another class.
    """
    train_sizes, test_sizes = _class_sizes(classes, y_train), _class_sizes(classes, y_test)
    untested = list(compress(classes, test_sizes == 0))
    if test_only := list(compress(classes, (train_sizes == 0) & (test_sizes > 0))):
        raise _only_tested(test_only, untested)
    if small := list(compress(classes, train_sizes < 2)):
        raise UsageError(
            f"A known class needs at least 2 training samples, and these have fewer: "
            f"{_all_of(small)}. Add samples, or add those classes to --unknown."
        )
    if len(classes) - len(untested) < 2:
        raise UsageError(f"The test part needs two known classes, and lacks {_all_of(untested)}.")
    if not untested:
        return []
    return [f"The test part has no sample of {_all_of(untested)}. Macro-F1 counts each as 0."]


def _only_tested(test_only: Sequence[str], untested: Sequence[str]) -> UsageError:
    message = (
        f"These classes occur only in the test part: {_all_of(test_only)}. Add `--unknown "
        f"{TEST_ONLY}` to make them the unknown set."
    )
    if untested:
        message += f" But first check the spelling, as these are never tested: {_all_of(untested)}."
    return UsageError(message)


def _all_of(classes: Sequence[str]) -> str:
    shown = ", ".join(map(repr, classes[:MAX_NAMED]))
    return shown if len(classes) <= MAX_NAMED else f"{shown} and {len(classes) - MAX_NAMED:,} more"


def check_drawn_split(classes: Sequence[str], y_train: Array, y_test: Array) -> None:
    """Refuse a class that our own split could not divide. The label −1 is another class."""
    sizes = zip(classes, _class_sizes(classes, y_train), _class_sizes(classes, y_test), strict=True)
    for name, train_size, test_size in sizes:
        if train_size < 2 or test_size < 1:
            raise UsageError(
                f"The class {name!r} has {train_size} training and {test_size} test samples, "
                "and needs at least 2 and 1. Copies and groups stay in one part, so a class needs "
                "samples from several."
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
    others = np.concatenate([rows for name, rows in parts.items() if name != "train"])
    not_train = np.flatnonzero(np.bincount(others))
    leaked = copies(fingerprints, not_train, train)
    if len(leaked):
        message = f"{len(leaked)} test samples are also training samples, {example(leaked, train)}."
        if strict:
            raise UsageError(f"{message} {_REMOVE_OR_ALLOW}")
        yield message

    known_test = np.concatenate([parts[name] for name in ("test", "validation") if name in parts])
    remedy = _REMOVE_OR_ALLOW if strict else None
    for name, rows in parts.items():
        role, _, set_name = name.partition("/")
        if set_name and len(leaked := copies(fingerprints, rows, known_test)):
            title = f"{role} set {set_name!r}"
            yield also_known(title, len(leaked), len(rows), example(leaked, known_test), remedy)


def also_known(title: str, count: int, total: int, example: str, remedy: str | None) -> str:
    """Return the doubt that `count` samples of an unknown or shifted set are also known samples.

    With a `remedy`, a set that has many such samples is refused instead.
    """
    message = f"{count} of the {total} samples of the {title} are also known samples, {example}."
    if remedy and count >= MANY_COPIES * total:
        raise UsageError(f"{message} {remedy}")
    return message
