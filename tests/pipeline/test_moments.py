"""Methods that read the moments of inner layers share one pass through the network."""

from pathlib import Path

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench.pipeline import moments
from osr_bench.samples.rows import Rows

QUICK_SETTINGS = {"aosr-deep.steps": 5, "aosr-deep.trees": 2, "aosr-deep.neighbours": False}


@pytest.fixture(scope="module")
def run_on_pets(batch_sizes_seen, network_reference, run):
    def run_on_pets(methods, results, **settings):
        """Run the methods, and return the size of each batch that passed the network."""
        options = {"backbone": network_reference("Small"), "checkpoint": "net.pt", "unknown": "fox"}
        quick = QUICK_SETTINGS if "aosr-deep" in methods else {}
        run(methods, "pets", results=results, set=quick | settings, **options)
        # The trials of the shortcuts pass one or two samples, and do not count.
        return [size for size in batch_sizes_seen() if size > 2]

    return run_on_pets


@pytest.fixture
def pets(class_folders, run_on_pets, save_checkpoint, trained_network):
    class_folders("pets")
    save_checkpoint(trained_network())
    run_on_pets("knn", "outputs")


def test_one_pass_serves_both_methods_with_the_same_results_and_leaves_nothing(
    run_on_pets, records, pets
):
    alone = {name: run_on_pets(name, "apart") for name in ("aosr-deep", "gram")}
    assert alone["aosr-deep"]
    assert run_on_pets("aosr-deep,gram", "together") == alone["gram"]
    assert [r.predictions for r in records("together")] == [r.predictions for r in records("apart")]
    assert not list(Path("cache").glob("networks/*/*moments*"))


def test_a_grid_and_another_method_read_the_layers_once(run_on_pets, pets):
    once = run_on_pets("aosr-deep", "one")
    grid = {"aosr-deep.hinge": [0, 1], "aosr-tails.scores": "all", "aosr-tails.combine": "sum"}
    assert len(run_on_pets("aosr-deep,aosr-tails", "grid", **grid)) <= len(once)


def test_the_moments_are_those_of_each_layer(
    as_batch, run_on_pets, pet_images, trained_network, pets
):
    run_on_pets("gram", "results")
    layers = osr_bench.load_model("pets/gram", "results", device="cpu").method.layer_moments(
        pet_images
    )
    with torch.no_grad():
        maps = trained_network().first(as_batch()).numpy()
    expected = np.hstack([maps.mean((2, 3)), maps.std((2, 3))])
    np.testing.assert_allclose(layers[0], expected, atol=1e-4)
    assert [layer.shape for layer in layers] == [(6, 8), (6, 12)]


@pytest.mark.parametrize(("fault", "passed"), [(None, 2), ("damaged", 7), ("too large", 7)])
def test_only_samples_that_are_not_kept_pass_the_network(pet_images, fault, passed, monkeypatch):
    counts = []

    def compute(rows):
        counts.append(len(rows))
        return [rows[:].reshape(len(rows), -1)[:, :width].astype(np.float32) for width in (2, 4)]

    if fault == "too large":
        monkeypatch.setattr(moments, "MAX_BYTES", 50)
    moments.CachedMoments(Path(), "a", wanted=True).get_or_compute(
        Rows.of(pet_images[[3, 1, 0, 1, 2]]), compute
    )
    if fault == "damaged":
        path = min(Path().glob("moments-*.npy"))
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    rows_to_read = Rows.of(pet_images[[5, 1, 2, 4, 3, 1, 0]])
    layers = moments.CachedMoments(Path(), "a", wanted=False).get_or_compute(rows_to_read, compute)
    assert counts == [5, passed]
    for layer, expected in zip(layers, compute(rows_to_read), strict=True):
        np.testing.assert_array_equal(layer, expected)
