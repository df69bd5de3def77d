"""Put scores on one scale: −log of the share of known samples that score at least as high."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from osr_bench.method import Array

if TYPE_CHECKING:
    from torch import Tensor

TAIL = 0.05  # The tail's slope is read from this share of the reference scores.


def surprise_table(reference: Array) -> Array:
    """Tabulate −log p, given the sorted scores of n known samples.

    p is the number of `reference` scores at or above a score, divided by n + 1. The surprise is
    linear between the reference scores. Past the largest reference score it goes on as an
    exponential tail does, so that the samples out there keep their order.

    Returns:
        A row for each distinct reference score: that score, its surprise, and the slope after it.
    """
    count = len(reference)
    knots, n_below = np.unique(reference, return_index=True)
    heights = np.log((count + 1) / (count - n_below))
    slopes = np.append(np.diff(heights) / np.diff(knots), 1 / _tail_scale(reference))
    return np.column_stack([knots, heights, slopes])


def surprise(score: Tensor, table: Tensor) -> Tensor:
    """Return −log p for each score, from the result of `surprise_table`."""
    import torch

    # This is a binary search for the last knot at or below each score. ONNX has no `searchsorted`.
    knots = table[:, 0]
    row = torch.zeros_like(score, dtype=torch.int64)
    for power in reversed(range((len(knots) - 1).bit_length())):
        later = (row + 2**power).clamp(max=len(knots) - 1)
        row = torch.where(knots[later] <= score, later, row)
    knot, height, slope = table[row].unbind(1)
    return height + slope * (score - knot).clamp(min=0)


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
