"""Every method runs on a GPU, and its stored model gives there what it gives on the CPU."""

import inspect

import numpy as np
import pytest
from sklearn.datasets import load_digits

from osr_bench.core import registry
from osr_bench.method import NetworkMethod
from osr_bench_methods import pytorch_ood

pytestmark = pytest.mark.slow

BUILT_INS = registry.methods.names()
# MCD needs a backbone with dropout, and its scores are random.
NOT_COMPARABLE = {"MCD", *pytorch_ood.REFUSED}


def pytorch_ood_detectors():
    try:
        from pytorch_ood import api, detector
    except ImportError:
        return []
    classes = inspect.getmembers(detector, inspect.isclass)
    return sorted({name for name, cls in classes if issubclass(cls, api.Detector)} - NOT_COMPARABLE)


def with_few_steps(names, steps):
    """Return the settings that shorten the solvers of these methods."""
    fields = {name: registry.methods.load(name).cls.Params.model_fields for name in names}
    return {f"{name}.steps": steps for name in names if "steps" in fields[name]}


@pytest.fixture(scope="module")
def _caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture
def shared_backbones(_caches, request, monkeypatch):
    """Let the tests on one kind of GPU share a cache, so that each backbone is trained once."""
    monkeypatch.setenv("OSR_BENCH_CACHE", str(_caches / request.node.callspec.params["cuda"]))


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_built_in_method_learns_the_digits(
    assert_agrees_with_the_cpu, make_method, records, run_on_gpu, shared_backbones, name
):
    digits = load_digits(n_class=4)
    x, y = (digits.images[:200] * 255 / 16).astype(np.uint8), digits.target[:200]
    options = {"preset": "fast", "set": with_few_steps([name], 100)}
    if "auxiliary" in make_method(registry.methods.load(name).cls, 2).needs:
        np.save("outliers.npy", 255 - x)
        options["auxiliary"] = "outliers.npy"
    frame = run_on_gpu(name, {"name": "few-digits", "x": x, "y": y}, unknown="3", **options)
    assert (frame.accuracy > 0.85).all()
    assert [record.hardware["device"] for record in records()] == ["cuda"]
    assert_agrees_with_the_cpu(f"few-digits/{name}", x[:32])


@pytest.mark.parametrize("name", pytorch_ood_detectors())
def test_a_detector_of_pytorch_ood_runs(
    assert_agrees_with_the_cpu, colours, new_images, run_on_gpu, shared_backbones, name
):
    assert run_on_gpu(f"pytorch-ood:{name}", colours).auroc.notna().all()
    assert_agrees_with_the_cpu(f"colours/pytorch-ood:{name}", new_images)


def test_deterministic_runs_repeat_exactly(colours, records, run_on_gpu, is_real_gpu, monkeypatch):
    # cuBLAS reads its settings once, so a real GPU needs new processes. Those lack the imitation.
    executor = "local" if is_real_gpu else "inline"
    np.save("outliers.npy", 255 - colours["x"])
    settings = with_few_steps(BUILT_INS, 5) | {"backbone.epochs": 1}
    for name in BUILT_INS:
        if issubclass(registry.methods.load(name).cls, NetworkMethod):
            settings[f"{name}.recipe.epochs"] = 1
    options = {"auxiliary": "outliers.npy", "deterministic": True, "executor": executor}
    for results in ("first", "second"):
        monkeypatch.setenv("OSR_BENCH_CACHE", f"{results}-cache")
        run_on_gpu(BUILT_INS, colours, results=results, set=settings, **options)
    first, second = ([run.predictions for run in records(name)] for name in ("first", "second"))
    assert len(first) == len(BUILT_INS)
    assert first == second
