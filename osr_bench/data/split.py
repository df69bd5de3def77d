"""Fixed splits of labelled samples. None depends on a run's seed."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np

from osr_bench.data.spec import FOLDS
from osr_bench.dataset import Array, Dataset, Known, Part, Store
from osr_bench.errors import UsageError
from osr_bench.files import digest_of

HELD_OUT = "held-out"


def hold_out(y: Array, share: float, groups: Array | None = None) -> Array:
    """Return a mask of `share` of each class: at least one sample, and never all.

    Samples with the same number in `groups` are held out together or not at all. The shares are
    then approximate, and a class that is a single group is not held out.
    """
    order = np.random.RandomState(0).permutation(len(y))  # this generator's stream never changes
    order = order[np.argsort(y[order], kind="stable")]
    classes = np.split(order, np.flatnonzero(np.diff(y[order])) + 1)
    wanted = [min(max(round(share * len(members)), 1), len(members) - 1) for members in classes]
    if groups is not None and len(np.unique(groups)) < len(y):
        return _hold_out_groups(classes, wanted, np.unique(groups, return_inverse=True)[1])
    mask = np.zeros(len(y), bool)
    for members, count in zip(classes, wanted, strict=True):
        mask[members[:count]] = True
    return mask


def _hold_out_groups(classes: list[Array], wanted: list[int], groups: Array) -> Array:
    """Take whole groups for each class, smallest class first, until it has the `wanted` count."""
    class_of = np.empty(len(groups), int)
    for index, members in enumerate(classes):
        class_of[members] = index
    by_group = class_of[np.argsort(groups, kind="stable")].tolist()
    starts = [0, *np.cumsum(np.bincount(groups)).tolist()]
    is_held, held = np.zeros(len(starts) - 1, bool), Counter[int]()
    for index in sorted(range(len(classes)), key=lambda index: len(classes[index])):
        for group in dict.fromkeys(groups[classes[index]].tolist()):
            if held[index] >= wanted[index]:
                break
            counts = Counter(by_group[starts[group] : starts[group + 1]])
            empties_a_class = any(held[c] + n >= len(classes[c]) for c, n in counts.items())
            if not is_held[group] and not empties_a_class:
                is_held[group] = True
                held.update(counts)
    mask: Array = is_held[groups]
    return mask


def train_and_validation(known: Known) -> tuple[Part, Part]:
    """Hold out 5%, or more of a small set: 500 samples, but at most 20%. Counts are nominal."""
    train = known.train
    if known.validation:
        return train, known.validation
    share = min(max(0.05, 500 / train.count), 0.2)
    mask, count = cache(lambda: hold_out(train.labels(), share)), round(share * train.count)
    return (
        train.select("fit split", lambda y: ~mask(), train.count - count),
        train.select("validation split", lambda y: mask(), count),
    )


def of_classes(part: Part, name: str, kept: Array, among: int) -> Part:
    """The samples of the `kept` classes, which are in rising order and numbered anew."""
    count = round(len(kept) / among * part.count)
    return part.select(name, lambda y: np.isin(y, kept), count, lambda y: kept.searchsorted(y))


def held_out_classes(count: int, fold: int) -> Array:
    """30% of them. Folds take turns through a shuffled list, and repeat only when they must."""
    size, seen = max(round(0.3 * count), 1), list[tuple[int, ...]]()
    orders = (np.random.RandomState(seed).permutation(count) for seed in itertools.count())
    while len(seen) <= (place := fold % math.comb(count, size)):
        turns = next(orders)[: count - count % size].reshape(-1, size)
        seen = list(dict.fromkeys([*seen, *(tuple(sorted(turn)) for turn in turns.tolist())]))
    return np.array(seen[place])


class HeldOutClasses(Dataset):
    """An open-set task made of a data set's training samples alone, for choosing settings.

    30% of the known classes play the unknowns, and the validation samples play the test set.
    """

    unknown_sets = (HELD_OUT,)
    about: ClassVar[Mapping[str, str]] = {
        HELD_OUT: "The validation samples of known classes that were hidden from the training."
    }

    def __init__(self, parent: Known, fold: int | None = None) -> None:
        count = len(parent.classes)
        if count < 3:
            raise UsageError("Holding out classes takes at least three known classes.")
        self.kept = np.setdiff1d(np.arange(count), held_out_classes(count, fold or 0))
        self.parent, self.fold = parent, fold
        self.of_fold = f" of fold {fold}" if fold else ""  # the first shares ~holdout's networks
        self.train, self.validation = train_and_validation(parent)

    def known(self, store: Store) -> Known:
        train, test = (
            of_classes(part, f"kept classes{self.of_fold}", self.kept, len(self.parent.classes))
            for part in (self.train, self.validation)
        )
        classes = tuple(self.parent.classes[index] for index in self.kept)
        return replace(self.parent, classes=classes, train=train, test=test, validation=None)

    def unknown(self, name: str, store: Store) -> Part:
        whole = self.validation
        part = whole.select(
            f"held-out classes{self.of_fold}", lambda y: ~np.isin(y, self.kept), whole.count
        )
        if self.fold is not None:
            part = replace(part, family=digest_of([whole.family or whole.digest, FOLDS]))
        return part.named(self.parent.classes)
