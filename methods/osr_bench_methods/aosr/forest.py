"""An isolation forest (Liu, Ting and Zhou, 2008) that is used once.

Each tree is grown, applied and dropped, on as many threads as the run may use. scikit-learn's
`IsolationForest` gives the same scores, but keeps every tree and copies the data for each.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from osr_bench.method import Array

SHARE = 0.9  # of the samples in each tree, as in the authors' code


def _expected_depth(sizes: Array) -> Array:
    """The mean depth still to go in a leaf of each size."""
    n = np.maximum(sizes, 2)
    return np.where(sizes > 2, 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n, sizes - 1)


def normality(known: Array, points: Array, trees: int, seed: int, threads: int) -> Array:
    """The score of each point, as `IsolationForest.score_samples`: higher is more like `known`."""
    known, points = (np.ascontiguousarray(x, np.float32) for x in (known, points))
    size = max(int(SHARE * len(known)), 2)
    targets = np.random.default_rng(seed).random(size)  # any distinct values let every node split

    def depths(index: int) -> Array:
        random = np.random.default_rng([seed, index])
        chosen = np.ones(len(known), bool)
        chosen[random.choice(len(known), len(known) - size, replace=False)] = False
        model = ExtraTreeRegressor(
            max_features=1,
            max_depth=int(np.ceil(np.log2(size))),
            random_state=random.integers(2**31),
        )
        tree = model.fit(known.compress(chosen, axis=0), targets, check_input=False).tree_
        depth = tree.compute_node_depths() - 1 + _expected_depth(tree.n_node_samples)
        return np.asarray(depth.take(tree.apply(points)))

    total = np.zeros(len(points))
    with ThreadPoolExecutor(threads) as pool:
        for depth in pool.map(depths, range(trees)):
            total += depth
    score: Array = -(2 ** (-total / (trees * _expected_depth(np.array(size)))))
    return score
