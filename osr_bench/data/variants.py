"""Derive tasks from an installed data set, by holding out classes or using its validation sets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from osr_bench.data.split import of_classes, train_and_validation
from osr_bench.dataset import Dataset, Known, Part, Store
from osr_bench.errors import UsageError, choose


def without_classes(known: Known, names: Sequence[str]) -> tuple[Known, Part]:
    """Hold out the named classes.

    Returns:
        The remaining known classes, and the test samples of the held-out classes.
    """
    count = len(known.classes)
    held = np.unique([known.classes.index(choose("class", name, known.classes)) for name in names])
    held_names = [known.classes[index] for index in held]
    remaining = np.setdiff1d(np.arange(count), held)
    step = f"without the classes {', '.join(held_names)}"
    reduced = replace(
        known,
        classes=tuple(known.classes[index] for index in remaining),
        train=of_classes(known.train, step, remaining, count),
        test=of_classes(known.test, step, remaining, count),
        validation=known.validation and of_classes(known.validation, step, remaining, count),
    )
    unknown = of_classes(known.test, f"only the classes {', '.join(held_names)}", held, count)
    return reduced, unknown.named(held_names)


class OutlierValidation(Dataset):
    """A task that tests a benchmark's validation samples against its outliers for tuning."""

    def __init__(self, name: str, parent: Dataset, known: Known) -> None:
        if not parent.outlier_validation:
            raise UsageError(f"{name} has no outlier validation set. Use `--select holdout`.")
        self.parent = parent
        self.unknown_sets = (parent.outlier_validation,)
        self._known = replace(known, test=train_and_validation(known)[1])

    def known(self, store: Store) -> Known:
        return self._known

    def unknown(self, name: str, store: Store) -> Part:
        return self.parent.unknown(name, store)
