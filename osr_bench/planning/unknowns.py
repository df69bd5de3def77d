"""What each name in `--unknown` means to each data set: one of its sets, a class, or a path."""

import csv
import os
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property

from osr_bench.core import progress, registry
from osr_bench.data.opened import is_own_data
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import HUB, DataRequest
from osr_bench.errors import Unavailable, UsageError, choose, unknown_name


class Offer:
    """One data set's names, and those that were asked of it. Classes are read only if need be."""

    def __init__(self, request: DataRequest, store: DataStore) -> None:
        self.request, self.store, self.own = request, store, is_own_data(request.reference)
        self.groups: dict[str, tuple[str, ...]] = {}
        if self.own:
            from osr_bench.data.user.dataset import OwnFiles

            self.files = OwnFiles(request, store.cache, offline=store.offline)
            self.sets = tuple(self.files.description.unknown)
        else:
            self.dataset = registry.datasets.load(request.reference).cls()
            self.sets = (*self.dataset.unknown_sets, *self.dataset.extra_unknown_sets)
            self.groups = self.dataset.convention.groups if self.dataset.convention else {}
        self.asked_sets, self.asked_classes = list[str](), list[str]()

    @cached_property
    def classes(self) -> Sequence[str]:
        return self.files.classes() if self.own else self.dataset.known(self.store).classes

    def sets_named(self, name: str) -> tuple[str, ...]:
        """A description's sets are matched exactly, as a class may differ from one by its case."""
        if self.own:
            return (name,) * (name in self.sets)
        found = _spelt(name, [*self.sets, *self.groups])
        return self.groups.get(found, (found,)) if found else ()

    def class_named(self, name: str) -> str | None:
        from osr_bench.data.user.collection import class_name

        return _spelt(class_name(name), self.classes)


def distribute(items: Sequence[str], offers: Sequence[Offer]) -> tuple[str, ...]:
    """Gives each name to the data sets that it applies to. Returns the paths, which all take."""
    paths = []
    for name in dict.fromkeys(name for item in items for name in _names(item, offers)):
        if any(offer.sets_named(name) for offer in offers):
            for offer in offers:
                if sets := offer.sets_named(name):
                    offer.asked_sets += sets
                elif found := offer.class_named(name):
                    offer.asked_classes.append(found)
        elif _exists(name) and not any(offer.class_named(name) for offer in offers):
            from osr_bench.data.user.description import absolute

            paths.append(absolute(name))
        else:
            _hold_out(name, offers)
    return tuple(paths)


def _hold_out(name: str, offers: Sequence[Offer]) -> None:
    """Beside a user's own data, a class is one of that data alone."""
    if name.startswith(("./", "../", "/", "~/")):
        raise UsageError(f"There is no file or folder {name}.")
    own, sets = [o for o in offers if o.own], [name for offer in offers for name in offer.sets]
    try:
        having = {o: found for o in offers if not o.own and (found := o.class_named(name))}
    except Unavailable:
        if not own and get_close_matches(name.casefold(), sets):
            raise unknown_name("unknown set", name, sets) from None
        raise
    if not own and not having:
        classes = (name for offer in offers for name in offer.classes)
        raise unknown_name("unknown set or class", name, {*sets, *classes})
    for offer in own:
        offer.asked_classes.append(name)
    for offer, found in having.items():
        if own:
            progress.warn(
                f"{name!r} is held out of your own data alone, and stays a known class of "
                f"{offer.request.reference}. To hold it out there too, use a command of its own."
            )
        else:
            offer.asked_classes.append(found)


def _names(item: str, offers: Sequence[Offer]) -> Iterator[str]:
    """Commas separate names, except within quotes, a path or the name of a class."""
    if '"' in item and item.isprintable():
        yield from filter(None, map(str.strip, next(csv.reader([item], skipinitialspace=True))))
        return
    words = [item] if _exists(item) else [w for word in item.split(",") if (w := word.strip())]
    if len(words) < 2 or all(any(o.sets_named(word) for o in offers) for word in words):
        yield from words
        return
    every = [name for offer in offers for name in (*offer.sets, *offer.classes)]
    spaced = {tuple(w.strip().casefold() for w in name.split(",")): name for name in every}
    while words:
        starts = (tuple(map(str.casefold, words[:count])) for count in range(len(words), 1, -1))
        parts = next((start for start in starts if start in spaced), ())
        if parts and all((part,) in spaced for part in parts):
            apart = ",".join(f'"{word}"' for word in words[: len(parts)])
            raise UsageError(
                f"{spaced[parts]!r} is one class, and its parts are classes too. Write --unknown "
                f"""'"{spaced[parts]}"' for the one, or --unknown '{apart}' for the others."""
            )
        yield spaced[parts] if parts else words[0]
        words = words[len(parts) or 1 :]


def _exists(name: str) -> bool:
    return name.startswith(HUB) or (bool(name) and os.path.exists(os.path.expanduser(name)))  # noqa: PTH110, PTH111


def _spelt(name: str, choices: Sequence[str]) -> str | None:
    alike = [choice for choice in choices if choice.casefold() == name.casefold()]
    return choose("name in --unknown", name, alike) if alike else None
