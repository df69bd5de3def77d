"""Score points with an isolation forest that is grown without importing scikit-learn.

On a few thousand samples, that import takes longer than the forest does. The trees make the same
random choices as those of scikit-learn's `IsolationForest`, so both forests give the same scores.
"""

import math
from collections.abc import Iterator

import numpy as np

from osr_bench.method import Array

_LARGEST_DRAW = 2**31 - 1
_CONSTANT = np.float32(1e-7)  # A feature that varies by no more than this cannot split a node.


def normality(known: Array, points: Array, trees: int, size: int, seed: int) -> Array:
    """Return each point's score, which rises with the mean depth at which the trees isolate it.

    Each tree sees `size` of the known samples, and `size` must be 1% to 99% of their number.
    """
    columns = np.ascontiguousarray(np.vstack([known, points]).T, np.float32)
    point_rows = np.arange(len(known), len(known) + len(points))
    depths = np.zeros(columns.shape[1])
    random = np.random.RandomState(seed)
    for tree_seed in random.randint(_LARGEST_DRAW, size=trees):
        random.seed(tree_seed)
        random.seed(random.randint(_LARGEST_DRAW))
        tree = _Tree(columns, random.randint(_LARGEST_DRAW), math.ceil(math.log2(size)))
        random.seed(tree_seed)
        samples = random.permutation(len(known))[:size]
        for rows, depth in tree.leaves(samples, point_rows):
            depths[rows] += depth
    return -(2 ** -(depths[point_rows] / (trees * _mean_depth(size))))


def _mean_depth(count: int) -> float:
    """Return the mean depth at which a full tree isolates each of `count` samples."""
    if count <= 2:
        return count - 1
    return 2 * (math.log(count - 1) + np.euler_gamma) - 2 * (count - 1) / count


def _xorshift(state: int) -> Iterator[int]:
    """Yield the numbers of Marsaglia's 32-bit xorshift generator, without their highest bit."""
    state = state or 1
    while True:
        state ^= (state << 13) & 0xFFFFFFFF
        state ^= state >> 17
        state ^= (state << 5) & 0xFFFFFFFF
        yield state & _LARGEST_DRAW


class _Tree:
    """An isolation tree, which sends the points down to its leaves while it grows.

    Attributes:
        columns: A row for each feature, with the values of the known samples and of the points.
        draws: The tree's random numbers.
        max_depth: The depth at which the tree stops splitting.
        features: The features in the order of drawing, with a node's constant features first.
    """

    def __init__(self, columns: Array, seed: int, max_depth: int) -> None:
        self.columns = columns
        self.draws = _xorshift(seed)
        self.max_depth = max_depth
        self.features = list(range(len(columns)))

    def leaves(self, samples: Array, points: Array) -> Iterator[tuple[Array, float]]:
        """Grow the tree on `samples`, and yield the `points` of each leaf with their depth."""
        nodes = [(samples, points, 0, 0)]
        while nodes:
            samples, points, depth, n_constant = nodes.pop()
            split = None
            if len(samples) > 1 and depth < self.max_depth:
                split = self._split(samples, n_constant)
            if split is None:
                yield points, depth + _mean_depth(len(samples))
                continue
            column, threshold, n_constant = split
            sample_is_left, point_is_left = (
                column[samples] <= threshold,
                column[points] <= threshold,
            )
            nodes.append((samples[~sample_is_left], points[~point_is_left], depth + 1, n_constant))
            nodes.append((samples[sample_is_left], points[point_is_left], depth + 1, n_constant))

    def _split(self, samples: Array, n_constant: int) -> tuple[Array, np.float64, int] | None:
        """Draw features until one varies among the samples, and then draw a threshold for it.

        Args:
            samples: The known samples in the node.
            n_constant: The number of features that are known to be constant in the node.

        Returns:
            The feature's column, the threshold, and the new number of constant features. The
            result is None if no feature varies.
        """
        features = self.features
        n_found = 0  # This counts the features that turn out to be constant.
        n_redrawn = 0  # This counts the draws of features that were known to be constant.
        while n_constant + n_found < len(features):
            place = n_redrawn + next(self.draws) % (len(features) - n_found - n_redrawn)
            if place < n_constant:
                n_redrawn += 1
                continue
            place += n_found
            feature = features[place]
            values = self.columns[feature][samples]
            low, high = values[values.argmin()], values[values.argmax()]
            if high <= low + _CONSTANT:
                first_free = n_constant + n_found
                features[place], features[first_free] = features[first_free], feature
                n_found += 1
                continue
            features[place], features[-1] = features[-1], feature
            threshold = (float(high) - float(low)) * next(self.draws) / _LARGEST_DRAW + float(low)
            return self.columns[feature], np.float64(threshold), n_constant + n_found
        return None
