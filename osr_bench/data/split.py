"""Split labelled samples in fixed ways, which do not depend on a run's seed."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np

from osr_bench.dataset import Array, Known, Part
from osr_bench.errors import UsageError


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
    """Hold out whole groups until each class has its `wanted` count, smallest class first.

    `classes` holds the indices of each class's samples, in the order in which they are drawn.
    """
    class_of = np.empty(len(groups), int)
    for index, members in enumerate(classes):
        class_of[members] = index
    # The samples of group g have the classes by_group[starts[g] : starts[g + 1]].
    by_group = class_of[np.argsort(groups, kind="stable")].tolist()
    starts = [0, *np.cumsum(np.bincount(groups)).tolist()]
    is_held = np.zeros(len(starts) - 1, bool)
    held = Counter[int]()  # the number of samples that are held out of each class
    for index in sorted(range(len(classes)), key=lambda index: len(classes[index])):
        for group in dict.fromkeys(groups[classes[index]].tolist()):
            if held[index] >= wanted[index]:
                break
            counts = Counter(by_group[starts[group] : starts[group + 1]])
            empties_a_class = any(
                held[label] + count >= len(classes[label]) for label, count in counts.items()
            )
            if not is_held[group] and not empties_a_class:
                is_held[group] = True
                held.update(counts)
    mask: Array = is_held[groups]
    return mask


def train_and_validation(known: Known) -> tuple[Part, Part]:
    """Return the samples to learn from, and the validation samples.

    Without a validation part, 5% of the training part is held out. A small part gives 500 samples,
    but at most 20%.
    """
    if known.validation:
        return known.train, known.validation
    share = min(max(0.05, 500 / known.train.count), 0.2)
    return _in_two(known.train, share, "fit split", "validation split")


def validation_share_of_test(count: int) -> float:
    """Return the share of `count` test samples that set a threshold, if no other samples can.

    The share is 10%. A small part gives 500 samples, but at most half.
    """
    return min(max(0.1, 500 / count), 0.5)


def with_validation_from_test(known: Known) -> Known:
    """Move some test samples into a validation part, for a network that was trained elsewhere.

    Such a network may have learnt every training sample.
    """
    share = validation_share_of_test(known.test.count)
    test, validation = _in_two(known.test, share, "tested split", "validation split")
    return replace(known, test=test, validation=validation)


def halves(validation: Part) -> tuple[Array, Array]:
    """Return masks of the samples that a method's `fit` may read, and of the other half."""
    y, groups = validation.labels(), validation.group_numbers()
    for_fit = hold_out(y, 0.5, groups)
    if for_fit.mean() < 1 / 3:  # many classes have a single sample or group, which stays behind
        for_fit = hold_out(np.zeros_like(y), 0.5, groups)
    return for_fit, ~for_fit


def _in_two(part: Part, share: float, rest_name: str, held_name: str) -> tuple[Part, Part]:
    """Return the rest of `part`, and the `share` that is held out. Their counts are nominal."""

    @cache
    def held() -> Array:
        mask = hold_out(part.labels(), share, part.group_numbers())
        if not mask.any():
            raise UsageError(
                "No validation samples can be held out, because each known class has only one "
                "distinct sample or group to take them from. Add samples, or a validation part."
            )
        return mask

    count = round(share * part.count)
    return (
        part.select(rest_name, lambda y: ~held(), part.count - count),
        part.select(held_name, lambda y: held(), count),
    )


def of_classes(part: Part, name: str, classes: Array, class_count: int) -> Part:
    """Return the samples of some classes, which are numbered anew from 0.

    Args:
        part: The labelled samples.
        name: The name of the selection, which enters the new part's digest.
        classes: The indices of the wanted classes, in rising order.
        class_count: The number of classes in `part`.
    """
    count = round(len(classes) / class_count * part.count)
    return part.select(
        name, lambda y: np.isin(y, classes), count, lambda y: classes.searchsorted(y)
    )
