import pytest


@pytest.fixture
def on_pets(class_folders, run):
    """`on_pets(method, **settings)` runs a method on cats and dogs, with foxes as the unknowns."""
    pets = class_folders("pets")
    return lambda method="mls", **settings: run(method, pets, **{"unknown": "fox"} | settings)


@pytest.fixture
def float32(monkeypatch):
    """Make the hardware seem to lack bfloat16, so that networks run in float32."""
    monkeypatch.setattr("osr_bench.training.hardware._has_bfloat16", lambda device: False)
