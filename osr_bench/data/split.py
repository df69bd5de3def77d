"""Fixed splits of labelled samples. None depends on a run's seed."""

from dataclasses import replace
from functools import cache

import numpy as np

from osr_bench.dataset import Array, Dataset, Known, Part, Samples, Store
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


def labels(samples: Samples) -> Array:
    if samples.y is None:
        raise UsageError("The known classes of a data set need labels.")
    return samples.y


def take(samples: Samples, mask: Array) -> Samples:
    return Samples(samples.x[mask], labels(samples)[mask])


def train_and_validation(train: Part) -> tuple[Part, Part]:
    """Hold out 5%, or more of a small set: 500 samples, but at most 20%. Counts are nominal."""
    share = min(max(0.05, 500 / train.count), 0.2)
    mask = cache(lambda: hold_out(labels(train.load()), share))
    count = round(share * train.count)
    return (
        train.derive("fit split", lambda s: take(s, ~mask()), train.count - count),
        train.derive("validation split", lambda s: take(s, mask()), count),
    )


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
        self.train, self.validation = train_and_validation(parent.train)

    def known(self, store: Store) -> Known:
        def kept(samples: Samples) -> Samples:
            chosen = take(samples, np.isin(labels(samples), self.kept))
            return Samples(chosen.x, np.searchsorted(self.kept, labels(chosen)))

        share = len(self.kept) / len(self.parent.classes)
        train, test = (
            part.derive("kept classes", kept, round(share * part.count))
            for part in (self.train, self.validation)
        )
        classes = tuple(self.parent.classes[index] for index in self.kept)
        return replace(self.parent, classes=classes, train=train, test=test)

    def unknown(self, name: str, store: Store) -> Part:
        return self.validation.derive(
            "held-out classes", lambda s: take(s, ~np.isin(labels(s), self.kept))
        )
