"""The training samples that the backbone classifies correctly, which several methods fit to."""

import numpy as np

from osr_bench.method import Array, Inputs


def correct_rows(train: Inputs, n_classes: int, at_least: int = 1) -> list[Array]:
    """Those of each class. A class with fewer than `at_least` gives all of its rows."""
    correct = train.logits.argmax(axis=1) == train.y
    classes = (np.flatnonzero(train.y == label) for label in range(n_classes))
    return [rows[correct[rows]] if correct[rows].sum() >= at_least else rows for rows in classes]
