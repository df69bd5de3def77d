"""`--force` fits and evaluates a method again, but reuses the training that is already done."""

from pathlib import Path

import pytest


def test_force_fits_and_evaluates_again_on_the_cached_network(
    cached_networks, method_file, records, run
):
    method = method_file(
        "def fit(self, *_): self.c = float(Path('c').read_text())",
        score="self.c - inputs.logits.max(1)",
    )
    Path("c").write_text("0")
    run(method)
    (first,), trained = records(), cached_networks()
    Path("c").write_text("5")
    run(method)
    assert records() == [first]
    run(method, force=True)
    assert records()[0].threshold == pytest.approx(first.threshold + 5)
    assert cached_networks() == trained
    assert len(list(Path("results/local/moons").iterdir())) == 2


def test_force_trains_once_for_a_grid_of_detectors(logged_steps, network_file, records, run):
    for _ in range(2):
        run(network_file(), set={"Mine.shift": [0, 1, 2]}, force=True)
    assert len(records()) == 3
    assert logged_steps().count("0.0") == 1


def test_force_goes_on_from_an_interrupted_trainings_checkpoint(logged_steps, network_file, run):
    Path("stop").write_text("0.8")
    with pytest.raises(KeyboardInterrupt):
        run(network_file(), force=True)
    Path("stop").unlink()
    run("mine.py", force=True)
    assert (logged_steps().count("0.0"), logged_steps()[-1]) == (1, "1.0")
