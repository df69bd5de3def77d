"""Put scores on one scale: −log of the share of known samples that score at least as high."""

import numpy as np

from osr_bench.method import Array

TAIL = 0.05  # The tail's slope is read from this share of the reference scores.


def surprise(score: Array, reference: Array) -> Array:
    """Return −log p for each score, given the sorted scores of n known samples.

    p is the number of `reference` scores at or above the score, divided by n + 1. The result is
    linear between the reference scores. Past the largest reference score it goes on as an
    exponential tail does, so that the samples out there keep their order.
    """
    count = len(reference)
    knots, n_below = np.unique(reference, return_index=True)
    within = np.interp(score, knots, np.log((count + 1) / (count - n_below)))
    excess = np.maximum(score - knots[-1], 0)
    return np.asarray(within + excess / _tail_scale(reference))


def _tail_scale(reference: Array) -> float:
    """Return the mean by which the highest reference scores exceed the score just below them.

    If those scores are all equal, the scale is the range of all the scores, or else 1.
    """
    tail_size = max(round(TAIL * len(reference)), 2)
    tail = reference[-tail_size - 1 :]
    scale: float = (tail[1:] - tail[0]).sum() / max(len(tail) - 1, 1)
    if scale == 0:
        scale = np.ptp(reference) or 1.0
    return scale
