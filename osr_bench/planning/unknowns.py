"""Decide what each name in --unknown means to each data set: an unknown set, a class or a path."""

import os
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property

from osr_bench.core import progress, registry
from osr_bench.core.options.flags import split_quoted
from osr_bench.data.opened import is_own_data
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import HUB, DataRequest
from osr_bench.errors import Unavailable, UsageError, choose, unknown_name


class Offer:
    """The unknown sets and classes that one data set offers, and those that --unknown asks for."""

    def __init__(self, request: DataRequest, store: DataStore) -> None:
        self.request, self.store = request, store
        self.is_own_data = is_own_data(request.reference)
        self.groups: dict[str, tuple[str, ...]] = {}  # names that stand for several unknown sets
        if self.is_own_data:
            from osr_bench.data.user.dataset import UserFiles

            self.files = UserFiles(request, store.cache, offline=store.offline)
            self.sets = tuple(self.files.description.unknown)
        else:
            self.dataset = registry.datasets.load(request.reference).cls()
            self.sets = (*self.dataset.unknown_sets, *self.dataset.extra_unknown_sets)
            if self.dataset.convention:
                self.groups = self.dataset.convention.groups
        self.asked_sets: list[str] = []
        self.asked_classes: list[str] = []

    @property
    def is_resizable(self) -> bool:
        return self.is_own_data or self.dataset.resizable

    @cached_property
    def classes(self) -> Sequence[str]:
        """Return the names of the classes. They are read only if need be, as that opens data."""
        return self.files.classes() if self.is_own_data else self.dataset.known(self.store).classes

    def sets_named(self, name: str) -> tuple[str, ...]:
        """Return the unknown sets that a name stands for, which may be none or a whole group.

        The sets of a user's description are matched exactly, because a class may differ from a set
        by its letter case alone.
        """
        if self.is_own_data:
            return (name,) if name in self.sets else ()
        match = _match_ignoring_case(name, [*self.sets, *self.groups])
        if not match:
            return ()
        return self.groups.get(match, (match,))

    def class_named(self, name: str) -> str | None:
        """Return the data's spelling of a class, or None if the data has no such class."""
        from osr_bench.data.user.collection import class_name

        return _match_ignoring_case(class_name(name), self.classes)


def distribute(items: Sequence[str], offers: Sequence[Offer]) -> tuple[str, ...]:
    """Add each name in --unknown to the offers that it applies to, and return the paths.

    A path applies to every data set.
    """
    paths = []
    names = [name for item in items for name in _split_names(item, offers)]
    for name in dict.fromkeys(names):
        if _is_set(name, offers):
            for offer in offers:
                if sets := offer.sets_named(name):
                    offer.asked_sets += sets
                elif class_name := offer.class_named(name):
                    offer.asked_classes.append(class_name)
        elif is_path(name) and not any(offer.class_named(name) for offer in offers):
            from osr_bench.data.user.description import absolute_reference

            paths.append(absolute_reference(name))
        else:
            _hold_out(name, offers)
    return tuple(paths)


def _hold_out(name: str, offers: Sequence[Offer]) -> None:
    """Hold a class out of the data sets that have it.

    If the command also names a user's own data, the class is held out of that data alone.
    """
    if name.startswith(("./", "../", "/", "~/")):
        raise UsageError(f"There is no file or folder {name}.")
    user_offers = [offer for offer in offers if offer.is_own_data]
    set_names = [set_name for offer in offers for set_name in offer.sets]
    try:
        spellings = _class_in_plugins(name, offers)
    except Unavailable:
        if not user_offers and get_close_matches(name.casefold(), set_names):
            raise unknown_name("unknown set", name, set_names) from None
        raise
    if user_offers:
        for offer in user_offers:
            offer.asked_classes.append(name)
        for offer in spellings:
            progress.warn(
                f"{name!r} is held out of your own data alone, and stays a known class of "
                f"{offer.request.reference}. To hold it out there too, use a command of its own."
            )
    elif spellings:
        for offer, class_name in spellings.items():
            offer.asked_classes.append(class_name)
    else:
        class_names = [class_name for offer in offers for class_name in offer.classes]
        raise unknown_name("unknown set or class", name, {*set_names, *class_names})


def _class_in_plugins(name: str, offers: Sequence[Offer]) -> dict[Offer, str]:
    """Return each data set plugin that has a class, with the plugin's spelling of that class."""
    spellings = {}
    for offer in offers:
        if not offer.is_own_data and (class_name := offer.class_named(name)):
            spellings[offer] = class_name
    return spellings


def _split_names(item: str, offers: Sequence[Offer]) -> list[str]:
    """Split one value of --unknown at its commas, except within quotes, a path or a class name."""
    if quoted := split_quoted(item):
        return _stripped(quoted)
    if is_path(item):
        return [item]
    words = _stripped(item.split(","))
    if len(words) < 2 or all(_is_set(word, offers) for word in words):
        return words
    return list(_rejoin_names(words, offers))


def _rejoin_names(words: list[str], offers: Sequence[Offer]) -> Iterator[str]:
    """Yield the words, but join each run of words that spells one name with commas in it."""
    name_of_parts = {}
    for offer in offers:
        for name in (*offer.sets, *offer.classes):
            name_of_parts[tuple(part.strip().casefold() for part in name.split(","))] = name
    while words:
        # Try the longest run first.
        runs = (tuple(map(str.casefold, words[:count])) for count in range(len(words), 1, -1))
        parts = next((run for run in runs if run in name_of_parts), None)
        if parts is None:
            yield words[0]
            words = words[1:]
            continue
        name = name_of_parts[parts]
        if all((part,) in name_of_parts for part in parts):
            apart = ",".join(f'"{word}"' for word in words[: len(parts)])
            raise UsageError(
                f"{name!r} is one class, and its parts are classes too. Write --unknown "
                f"""'"{name}"' for the one, or --unknown '{apart}' for the others."""
            )
        yield name
        words = words[len(parts) :]


def _stripped(words: Sequence[str]) -> list[str]:
    return [word.strip() for word in words if word.strip()]


def _is_set(name: str, offers: Sequence[Offer]) -> bool:
    return any(offer.sets_named(name) for offer in offers)


def is_path(name: str) -> bool:
    """Return whether a name is an existing file or folder, or a data set of Hugging Face."""
    if name.startswith(HUB):
        return True
    return bool(name) and os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111


def _match_ignoring_case(name: str, choices: Sequence[str]) -> str | None:
    alike = [choice for choice in choices if choice.casefold() == name.casefold()]
    return choose("name in --unknown", name, alike) if alike else None
