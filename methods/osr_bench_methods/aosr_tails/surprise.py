"""A score on a scale that every score shares: −log of the share of known samples that reach it."""

import numpy as np

from osr_bench.method import Array

TAIL = 0.05  # the share of the reference scores that the tail's slope is read from


def surprise(score: Array, reference: Array) -> Array:
    """−log p, where p is the share of the sorted `reference` at or above `score`, of one more.

    It is linear between the reference scores. Past the largest it goes on as an exponential tail
    does, so that the samples out there keep their order.
    """
    count = len(reference)
    knots, below = np.unique(reference, return_index=True)
    within = np.interp(score, knots, np.log((count + 1) / (count - below)))
    tail = reference[-max(round(TAIL * count), 2) - 1 :]
    scale = (tail[1:] - tail[0]).sum() / max(len(tail) - 1, 1) or np.ptp(reference) or 1.0
    return np.asarray(within + np.maximum(score - knots[-1], 0) / scale)
