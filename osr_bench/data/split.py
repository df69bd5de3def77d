"""Fixed splits of labelled samples. None depends on a run's seed."""

from dataclasses import replace
from functools import cache

import numpy as np

from osr_bench.dataset import Array, Dataset, Known, Part, Store
from osr_bench.errors import UsageError

HELD_OUT = "held-out"


def hold_out(y: Array, share: float) -> Array:
    """A mask of `share` of each class: at least one sample, and never all."""
    order = np.random.RandomState(0).permutation(len(y))  # this generator's stream never changes
    order = order[np.argsort(y[order], kind="stable")]
    mask = np.zeros(len(y), bool)
    for members in np.split(order, np.flatnonzero(np.diff(y[order])) + 1):
        mask[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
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


class HeldOutClasses(Dataset):
    """An open-set task made of a data set's training samples alone, for choosing settings.

    30% of the known classes play the unknowns, and the validation samples play the test set.
    """

    unknown_sets = (HELD_OUT,)

    def __init__(self, parent: Known) -> None:
        count = len(parent.classes)
        if count < 3:
            raise UsageError("Holding out classes takes at least three known classes.")
        order = np.random.RandomState(0).permutation(count)
        self.kept = np.sort(order[max(round(0.3 * count), 1) :])
        self.parent = parent
        self.train, self.validation = train_and_validation(parent)

    def known(self, store: Store) -> Known:
        train, test = (
            of_classes(part, "kept classes", self.kept, len(self.parent.classes))
            for part in (self.train, self.validation)
        )
        classes = tuple(self.parent.classes[index] for index in self.kept)
        return replace(self.parent, classes=classes, train=train, test=test, validation=None)

    def unknown(self, name: str, store: Store) -> Part:
        return self.validation.select(
            "held-out classes", lambda y: ~np.isin(y, self.kept), self.validation.count
        )
