"""Select the correctly classified training samples, to which several methods are fitted."""

import numpy as np

from osr_bench.method import Array, Inputs


def correct_rows(train: Inputs, n_classes: int, at_least: int = 1) -> list[Array]:
    """Return, for each class, the rows of its training samples that are classified correctly.

    A class with fewer than `at_least` correct samples gives all of its rows.
    """
    is_correct = train.logits.argmax(axis=1) == train.y
    rows_by_class = []
    for label in range(n_classes):
        rows = np.flatnonzero(train.y == label)
        correct = rows[is_correct[rows]]
        rows_by_class.append(correct if len(correct) >= at_least else rows)
    return rows_by_class
