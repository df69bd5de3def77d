"""scikit-learn's 8×8 digits, with 0 to 5 against 6 to 9 and noise. They need no download."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from typing import ClassVar

import numpy as np

from osr_bench.dataset import Array, Dataset, Known, Part, Store

SCALED = "scaled from 0-16 to 0-255"


@cache
def _digits() -> tuple[Array, Array, Array]:
    """Return the images, their labels and the mask of the test samples.

    The file is that of `sklearn.datasets.load_digits`. Importing that function takes a second.
    """
    path = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(path), np.int64, delimiter=",")
    x = np.rint(table[:, :-1] * (255 / 16)).astype(np.uint8).reshape(-1, 8, 8, 1)
    return x, table[:, -1], np.random.RandomState(0).random_sample(len(x)) < 0.3


class Digits(Dataset):
    """Six handwritten digits against the other four, and noise (Alpaydin and Kaynak)."""

    unknown_sets = ("other-digits", "noise")
    about: ClassVar[Mapping[str, str]] = {
        "other-digits": "The digits 6 to 9.",
        "noise": "Uniform noise.",
    }

    def known(self, store: Store) -> Known:
        x, y, is_test = _digits()
        in_train = (y < 6) & ~is_test
        in_test = (y < 6) & is_test
        train = Part.of(x[in_train], y[in_train], SCALED)
        test = Part.of(x[in_test], y[in_test], SCALED)
        return Known(tuple("012345"), (8, 8, 1), train, test)

    def unknown(self, name: str, store: Store) -> Part:
        x, y, is_test = _digits()
        if name == "other-digits":
            others = (y >= 6) & is_test
            return Part.of(x[others], preprocessing=SCALED).named("0123456789", y[others])
        shape = (int(((y < 6) & is_test).sum()), 8, 8, 1)
        return Part.of(np.random.RandomState(1).randint(0, 256, shape, np.uint8), None, "uniform")
