import pytest


@pytest.fixture
def on_pets(class_folders, run):
    """Runs on cats and dogs, with foxes as the unknowns."""
    pets = class_folders("pets")
    return lambda method="mls", **settings: run(method, pets, **{"unknown": "fox"} | settings)


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr("osr_bench.training.hardware._has_bfloat16", lambda device: False)
