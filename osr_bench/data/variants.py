"""An installed data set with some of its classes held out, or judged on its validation sets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from osr_bench.data.split import of_classes, train_and_validation
from osr_bench.dataset import Dataset, Known, Part, Store
from osr_bench.errors import UsageError, choose


def without_classes(known: Known, names: Sequence[str]) -> tuple[Known, Part]:
    """The others, and the test samples of these."""
    held = [known.classes.index(choose("class", name, known.classes)) for name in names]
    kept, count = np.setdiff1d(np.arange(len(known.classes)), held), len(known.classes)
    step = f"without the classes {', '.join(known.classes[at] for at in sorted(set(held)))}"
    train, test = (of_classes(part, step, kept, count) for part in (known.train, known.test))
    validation = known.validation and of_classes(known.validation, step, kept, count)
    classes = tuple(known.classes[at] for at in kept)
    others = of_classes(known.test, step.replace("without", "only", 1), np.unique(held), count)
    return (
        replace(known, classes=classes, train=train, test=test, validation=validation),
        others.named([known.classes[at] for at in np.unique(held)]),
    )


class OutlierValidation(Dataset):
    """A benchmark's validation samples against the outliers that it sets aside for tuning."""

    def __init__(self, name: str, parent: Dataset, known: Known) -> None:
        if not parent.outlier_validation:
            raise UsageError(f"{name} has no outlier validation set. Use `--select holdout`.")
        self.parent, self.unknown_sets = parent, (parent.outlier_validation,)
        self._known = replace(known, test=train_and_validation(known)[1])

    def known(self, store: Store) -> Known:
        return self._known

    def unknown(self, name: str, store: Store) -> Part:
        return self.parent.unknown(name, store)
