from pathlib import Path

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench.pipeline import moments
from osr_bench.samples.rows import Rows

QUICK = {"aosr-deep.steps": 5, "aosr-deep.trees": 2, "aosr-deep.neighbours": False}


@pytest.fixture(scope="module")
def on_pets(batch_sizes_seen, network_reference, run):
    def on_pets(methods, results, **settings):
        chosen = {"backbone": network_reference("Small"), "checkpoint": "net.pt", "unknown": "fox"}
        quick = QUICK if "aosr-deep" in methods else {}
        run(methods, "pets", results=results, set=quick | settings, **chosen)
        return [
            size for size in batch_sizes_seen() if size > 2
        ]  # without the trials of the shortcuts

    return on_pets


@pytest.fixture
def pets(class_folders, on_pets, save_checkpoint, trained_network):
    class_folders("pets"), save_checkpoint(trained_network())
    on_pets("knn", "outputs")


def test_one_pass_serves_both_methods_with_the_same_results_and_leaves_nothing(
    on_pets, records, pets
):
    alone = {name: on_pets(name, "apart") for name in ("aosr-deep", "gram")}
    assert alone["aosr-deep"]
    assert on_pets("aosr-deep,gram", "together") == alone["gram"]
    assert [r.predictions for r in records("together")] == [r.predictions for r in records("apart")]
    assert not list(Path("cache").glob("networks/*/*moments*"))


def test_a_grid_and_another_method_read_the_layers_once(on_pets, pets):
    once = on_pets("aosr-deep", "one")
    grid = {"aosr-deep.hinge": [0, 1], "aosr-tails.scores": "all", "aosr-tails.combine": "sum"}
    assert len(on_pets("aosr-deep,aosr-tails", "grid", **grid)) <= len(once)


def test_the_moments_are_those_of_each_layer(as_batch, on_pets, pet_images, trained_network, pets):
    on_pets("gram", "results")
    found = osr_bench.load_model("pets/gram", "results", device="cpu").method.layer_moments(
        pet_images
    )
    with torch.no_grad():
        maps = trained_network().first(as_batch()).numpy()
    expected = np.hstack([maps.mean((2, 3)), maps.std((2, 3))])
    np.testing.assert_allclose(found[0], expected, atol=1e-4)
    assert [layer.shape for layer in found] == [(6, 8), (6, 12)]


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
    asked = Rows.of(pet_images[[5, 1, 2, 4, 3, 1, 0]])
    found = moments.CachedMoments(Path(), "a", wanted=False).get_or_compute(asked, compute)
    assert counts == [5, passed]
    for ours, expected in zip(found, compute(asked), strict=True):
        np.testing.assert_array_equal(ours, expected)
