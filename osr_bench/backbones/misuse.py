"""Find out whether a trained network does much better with another normalisation or class order.

The functions here see outputs on a few known samples, and need no torch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax

from osr_bench.dataset import Array

MUCH_HIGHER = 0.05  # A gain in accuracy must be at least this large.
CERTAINTY = 3.0  # The gain must also be at least this many standard errors.
SCREENING = 64  # Every normalisation is tried on this many samples, and only the best on all.


@dataclass(frozen=True)
class Normalisation:
    """A normalisation holds the values of `backbone.mean` and `backbone.std`."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


COMMON_NORMALISATIONS = (
    Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),  # ImageNet models use this.
    Normalisation((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.201)),  # Most CIFAR code uses this.
    Normalisation((0.5,), (0.5,)),
    Normalisation((0.0,), (1.0,)),
    Normalisation((0.0,), (0.00392157,)),  # This gives values from 0 to 255.
)

# A function of this type takes a normalisation (None for the present normalisation) and a count.
# It returns the outputs for that many samples, or None if the network cannot take the
# normalisation.
Outputs = Callable[[Normalisation | None, int], Array | None]


@dataclass(frozen=True)
class BetterUse:
    """A better use is a normalisation, a class order or both, with the accuracy that it gives.

    `order` holds the class of each logit. It is empty if the order stays as it is.
    """

    accuracy: float
    better_accuracy: float
    normalisation: Normalisation | None
    order: tuple[int, ...] = ()


def normalisations_for(images: Array) -> list[Normalisation]:
    """Return the common normalisations that suit these uint8 images, and the images' statistics."""
    channels = images.shape[-1]
    candidates = [common for common in COMMON_NORMALISATIONS if len(common.mean) <= channels]
    pixels = images[:SCREENING].reshape(-1, channels) / 255
    mean = tuple(pixels.mean(0).round(3).tolist())
    std = tuple(pixels.std(0).round(3).tolist())
    if min(std) > 0:
        candidates.append(Normalisation(mean, std))
    return candidates


def in_logits(
    logits_of: Outputs, y: Array, candidates: Sequence[Normalisation]
) -> BetterUse | None:
    """Look for a better normalisation, class order or both, for a network with its own head."""
    present = logits_of(None, len(y))
    assert present is not None
    right = present.argmax(1) == y
    if right.mean() > 1 - MUCH_HIGHER:
        return None
    finding = None
    order = _better_order(present, y)
    right_in_order = _in_order(present, order).argmax(1) == y
    if order:
        finding = BetterUse(right.mean(), right_in_order.mean(), None, order)
    if right_in_order.mean() > 1 - MUCH_HIGHER:
        return finding

    def loss(logits: Array) -> float:
        """Return the loss under the best class order, since the order may be wrong too."""
        costs = _by_class(-log_softmax(logits, axis=1), y[: len(logits)])
        return float(costs[linear_sum_assignment(costs)].sum())

    # A few samples cannot tell close normalisations apart, so the best two see all samples.
    finalists = _screened(logits_of, candidates, loss)[:2]
    tried = {finalist: logits_of(finalist, len(y)) for finalist in finalists}
    usable = {finalist: logits for finalist, logits in tried.items() if logits is not None}
    if usable:
        best = min(usable, key=lambda finalist: loss(usable[finalist]))
        order = _better_order(usable[best], y)
        now_right = _in_order(usable[best], order).argmax(1) == y
        if _is_much_better(now_right, right_in_order):
            return BetterUse(right.mean(), now_right.mean(), best, order)
    return finding


def in_embeddings(
    embeddings_of: Outputs, y: Array, candidates: Sequence[Normalisation]
) -> BetterUse | None:
    """Look for a better normalisation, for a network that is to get a new head."""
    present = embeddings_of(None, len(y))
    assert present is not None
    right = _nearest_mean_is_right(present, y)
    if right.mean() > 1 - MUCH_HIGHER:
        return None

    def negative_accuracy(embeddings: Array) -> float:
        return -float(_nearest_mean_is_right(embeddings, y[: len(embeddings)]).mean())

    ranked = _screened(embeddings_of, candidates, negative_accuracy)
    if not ranked:
        return None
    embeddings = embeddings_of(ranked[0], len(y))
    assert embeddings is not None
    now_right = _nearest_mean_is_right(embeddings, y)
    if _is_much_better(now_right, right):
        return BetterUse(right.mean(), now_right.mean(), ranked[0])
    return None


def _screened(
    outputs_of: Outputs, candidates: Sequence[Normalisation], loss: Callable[[Array], float]
) -> list[Normalisation]:
    """Return the candidates that the network can take, the most promising first."""
    outputs = {candidate: outputs_of(candidate, SCREENING) for candidate in candidates}
    losses = {
        candidate: loss(values) for candidate, values in outputs.items() if values is not None
    }
    return sorted(losses, key=losses.__getitem__)


def _better_order(logits: Array, y: Array) -> tuple[int, ...]:
    """Return the class of each logit, if that order is much better than the present order.

    With few samples of each class, some order always fits them better by chance. So an order that
    is found on one half of each class is judged on the other half.
    """
    is_first_half = np.zeros(len(y), bool)
    is_first_half[np.argsort(y, kind="stable")[::2]] = True
    right = np.zeros(len(y), bool)
    for half in (is_first_half, ~is_first_half):
        order = _best_order(logits[half], y[half])
        right[~half] = order[logits[~half].argmax(1)] == y[~half]
    if not _is_much_better(right, logits.argmax(1) == y):
        return ()
    return tuple(_best_order(logits, y).tolist())


def _best_order(logits: Array, y: Array) -> Array:
    """Return the class of each logit that gives the highest accuracy. Ties keep their class."""
    count = logits.shape[1]
    hits = np.bincount(logits.argmax(1) * count + y, minlength=count**2).reshape(count, count)
    order: Array = linear_sum_assignment(hits + 0.5 / count * np.eye(count), maximize=True)[1]
    return order


def _in_order(logits: Array, order: tuple[int, ...]) -> Array:
    return logits[:, np.argsort(order)] if order else logits


def _by_class(values: Array, y: Array) -> Array:
    """Return the sum of the rows of each class that occurs."""
    classes = np.unique(y, return_inverse=True)[1]
    sums = np.zeros((classes.max() + 1, values.shape[1]))
    np.add.at(sums, classes, values)
    return sums


def _nearest_mean_is_right(embeddings: Array, y: Array) -> Array:
    """Return whether each sample is closest, by cosine, to the mean of its own class.

    A sample is left out of the mean with which it is compared.
    """
    centred = embeddings - embeddings.mean(0, dtype=np.float64)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
    classes = np.unique(y, return_inverse=True)[1]
    sums = _by_class(unit, y)
    cosines = unit @ sums.T / np.maximum(np.linalg.norm(sums, axis=1), 1e-30)
    classmates = sums[classes] - unit
    lengths = np.maximum(np.linalg.norm(classmates, axis=1), 1e-6)
    cosines[np.arange(len(y)), classes] = (unit * classmates).sum(1) / lengths
    right: Array = cosines.argmax(1) == classes
    return right


def _is_much_better(right: Array, was_right: Array) -> bool:
    """Return whether the gain in accuracy is large, and beyond chance by McNemar's test."""
    gained, lost = int((right & ~was_right).sum()), int((was_right & ~right).sum())
    return gained - lost >= max(MUCH_HIGHER * len(right), CERTAINTY * math.sqrt(gained + lost))
