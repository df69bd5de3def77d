import numpy as np
import pytest

import osr_bench


@pytest.fixture
def is_real_gpu(request):
    return request.node.get_closest_marker("cuda") is not None


@pytest.fixture
def run_on_gpu(cuda, is_real_gpu, run, monkeypatch):
    """`run_on_gpu(method, dataset)` is `run` on the GPU, without the wait for the compiler."""
    if not is_real_gpu:  # A CPU would be slow at batches that are padded to fill a GPU.
        monkeypatch.setattr("osr_bench.training.inference.batch_size", lambda *_: 32)

    def run_on_gpu(method, dataset, **settings):
        return run(method, dataset, **{"device": "cuda", "compile": False} | settings)

    return run_on_gpu


@pytest.fixture(scope="session")
def colours(picture):
    """Return a data set of 16×16 images, with two known classes and one unknown set."""
    y = np.arange(100) % 2
    x = np.stack([picture(label, index, 16) for index, label in enumerate(y)])
    unknown = np.stack([picture(2, index, 16) for index in range(10)])
    return {"name": "colours", "x": x, "y": y, "unknown": {"third": unknown}}


@pytest.fixture(scope="session")
def new_images(picture):
    """Return images of twelve colours, whose scores therefore lie far apart."""
    return np.stack([picture(index % 12, 200 + index, 16) for index in range(24)])


@pytest.fixture
def assert_agrees_with_the_cpu(cuda):
    """`assert_agrees_with_the_cpu(model, x)` compares a stored model's answers on both devices."""

    def assert_agrees_with_the_cpu(model, x):
        on_cpu = osr_bench.load_model(model, device="cpu").predict(x)
        on_gpu = osr_bench.load_model(model, device="cuda").predict(x)
        assert (on_cpu.nearest == on_gpu.nearest).mean() > 0.9
        np.testing.assert_allclose(on_gpu.score, on_cpu.score, atol=np.ptp(on_cpu.score) / 100)

    return assert_agrees_with_the_cpu
