"""Make open-set tasks in which some of a data set's known classes play the unknowns."""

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
    """The known classes can be held out in only `folds` ways, and more folds were asked for."""

    def __init__(self, classes: int, folds: int) -> None:
        self.folds = folds
        self.reason = f"The {classes} known classes give only {folds} different folds."
        super().__init__(f"{self.reason} Use --seeds 0-{folds - 1}.")


def held_out_classes(count: int, fold: int) -> Array:
    """Return the indices of the classes that a fold holds out, which are 30% of all `count`.

    The folds take turns through a shuffled list of the classes, which is shuffled again when it
    runs out. No two folds hold out the same set of classes.
    """
    size = max(round(0.3 * count), 1)
    possible_folds = math.comb(count, size)
    if fold >= possible_folds:
        raise TooFewFolds(count, possible_folds)
    folds: list[tuple[int, ...]] = []
    seed = 0
    while len(folds) <= fold:
        order = np.random.RandomState(seed).permutation(count)
        turns = order[: count - count % size].reshape(-1, size)
        folds += [tuple(sorted(turn)) for turn in turns.tolist()]
        folds = list(dict.fromkeys(folds))
        seed += 1
    return np.array(folds[fold])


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
        self.parent = parent
        self.fold = fold
        self.known_classes = np.setdiff1d(np.arange(count), held_out_classes(count, fold or 0))
        # Fold 0 has no suffix, so that it shares its networks with the runs of ~holdout.
        self.suffix = f" of fold {fold}" if fold else ""
        self.train, self.validation = train_and_validation(parent)

    def known(self, store: Store) -> Known:
        step = f"kept classes{self.suffix}"
        count = len(self.parent.classes)
        train = of_classes(self.train, step, self.known_classes, count)
        test = of_classes(self.validation, step, self.known_classes, count)
        classes = tuple(self.parent.classes[index] for index in self.known_classes)
        return replace(self.parent, classes=classes, train=train, test=test, validation=None)

    def unknown(self, name: str, store: Store) -> Part:
        validation = self.validation
        part = validation.select(
            f"held-out classes{self.suffix}",
            lambda y: ~np.isin(y, self.known_classes),
            validation.count,
        )
        if self.fold is not None:
            part = replace(part, family=digest_of([validation.family or validation.digest, FOLDS]))
        return part.named(self.parent.classes)
