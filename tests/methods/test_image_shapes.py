"""Every built-in method runs on images that are tiny or far from square."""

import numpy as np
import pytest

from osr_bench.core import registry


@pytest.mark.parametrize("shape", [(5, 60, 3), (9, 7, 3), (2, 41, 1)])
@pytest.mark.slow
def test_every_method_takes_images_of_any_shape(run, shape):
    random, y = np.random.RandomState(0), np.arange(90) % 3
    x = (random.randint(0, 100, (90, *shape)) + 70 * y.reshape(-1, 1, 1, 1)).astype(np.uint8)
    np.save(outliers := "more.npy", 255 - x)
    names = registry.methods.names()
    frame = run(names, {"x": x, "y": y}, unknown="2", auxiliary=outliers, set={"aosr.steps": 20})
    assert set(frame.dropna(subset="auroc").method) == set(names)
