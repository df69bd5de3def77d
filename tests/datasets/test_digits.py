"""The digits are those of scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits

from osr_bench_datasets import digits


def test_the_digits_are_those_of_scikit_learn():
    x, y, _ = digits._digits()
    np.testing.assert_array_equal(np.rint(x[..., 0] * (16 / 255)), load_digits().images)
    np.testing.assert_array_equal(y, load_digits().target)
