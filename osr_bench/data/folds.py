"""Open-set tasks in which some of a data set's known classes play the unknowns."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from osr_bench.core.files import digest_of
from osr_bench.data.spec import FOLDS
from osr_bench.data.split import of_classes, train_and_validation
from osr_bench.dataset import Array, Dataset, Known, Part, Store
from osr_bench.errors import UsageError

HELD_OUT = "held-out"


class TooFewFolds(UsageError):
    """The known classes can be held out in only `folds` ways, and a further fold was asked for."""

    def __init__(self, classes: int, folds: int) -> None:
        self.folds = folds
        self.reason = f"The {classes} known classes give only {folds} different folds."
        super().__init__(f"{self.reason} Use --seeds 0-{folds - 1}.")


def held_out_classes(count: int, fold: int) -> Array:
    """Return 30% of the classes. The folds take turns through a shuffled list, and none repeats."""
    size, seen = max(round(0.3 * count), 1), list[tuple[int, ...]]()
    if fold >= math.comb(count, size):
        raise TooFewFolds(count, math.comb(count, size))
    orders = (np.random.RandomState(seed).permutation(count) for seed in itertools.count())
    while len(seen) <= fold:
        turns = next(orders)[: count - count % size].reshape(-1, size)
        seen = list(dict.fromkeys([*seen, *(tuple(sorted(turn)) for turn in turns.tolist())]))
    return np.array(seen[fold])


class HeldOutClasses(Dataset):
    """An open-set task for choosing settings, which uses no sample that a run is tested on.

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
