"""No damage to the cache changes a number, and cleaning keeps the entries that are in use."""

import os
import time
from pathlib import Path

import pytest

import osr_bench
from osr_bench.storage import cache

OPENMAX = {"method": "openmax", "dataset": "own.toml", "set": {"backbone.epochs": 8}}
DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:-4096] + bytes(min(len(content), 4096)),
    "emptied": lambda content: b"{}",
    "listed": lambda content: b"[]",
}


@pytest.fixture(scope="module")
def clean_predictions(described_dataset, run, records, tmp_path_factory):
    """Return the digest of the predictions that a run makes with an empty cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("clean"))
        patch.setenv("OSR_BENCH_CACHE", str(folder / "cache"))
        described_dataset(near=2, far=9)
        run(**OPENMAX)
        return records()[0].predictions


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "pattern",
    [
        "networks/*/weights.json",
        "networks/*/weights.*.safetensors",
        "networks/*/outputs*.json",
        "networks/*/outputs*.npy",
        "datasets/*/*.npy",
        "datasets/*/*.json",
        "models/*/*.json",
        "models/*/*.safetensors",
    ],
)
def test_a_damaged_file_is_made_again(
    described_dataset, run, records, pattern, damage, cli, clean_predictions
):
    described_dataset(near=2, far=9)
    run(**OPENMAX, unknown="near")
    paths = list(Path("cache").glob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    cli("cache", "list")
    run(**OPENMAX)
    run(**OPENMAX, results="new")
    assert {records(name)[0].predictions for name in ("results/local", "new")} == {
        clean_predictions
    }


def test_values_that_changed_in_valid_json_are_noticed(
    described_dataset, edit_json, records, run, cli
):
    run(dataset=described_dataset(near=2))
    edit_json(
        next(Path("cache").glob("models/*/*.json")),
        lambda m: m["notes"]["card"].update(threshold=9),
    )
    assert "damaged" in cli("predict", "own/softmax", "2.npy", code=1).stderr
    edit_json(
        next(Path("cache").glob("networks/*/weights.json")),
        lambda m: m["notes"].update(seconds=999),
    )
    for path in Path("cache").glob("datasets/*/*.json"):
        edit_json(path, lambda manifest: manifest["notes"].get("classes", []).reverse())
    run(dataset="own.toml", force=True)
    (record,) = records()
    assert (record.spec.dataset.classes, record.seconds["training"] < 999) == (("0", "1"), True)


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_a_damaged_checkpoint_restarts_the_training(
    logged_steps, network_file, records, run, damage, monkeypatch, capsys
):
    Path("stop").write_text("0.8")
    with pytest.raises(KeyboardInterrupt):
        run(network_file())
    path = min(Path("cache").glob("networks/*/checkpoint.*.safetensors"))
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    Path("stop").unlink()
    run("mine.py")
    assert f"{path.name} is damaged" in capsys.readouterr().err
    assert logged_steps().count("0.0") == 2
    monkeypatch.setenv("OSR_BENCH_CACHE", "other")
    run("mine.py", results="clean")
    assert records()[0].predictions == records("clean")[0].predictions


@pytest.mark.parametrize(
    ("use", "kept_kinds"),
    [
        (lambda run: run("mls", "own.toml"), {"datasets", "networks", "models"}),
        (lambda run: run("softmax", "own.toml"), {"datasets"}),
        (lambda _: osr_bench.load_model("own/softmax", device="cpu"), {"networks", "models"}),
    ],
    ids=["a new run", "a finished run", "predict"],
)
def test_cleaning_by_age_keeps_what_was_used(described_dataset, run, use, kept_kinds, cli):
    run(dataset=described_dataset(near=2))
    for entry in cache.entries(Path("cache")):
        os.utime(entry.path, (time.time() - 40 * 86400,) * 2)
    use(run)
    cli("cache", "clean", "--older-than", 30)
    assert {entry.kind for entry in cache.entries(Path("cache"))} == kept_kinds


def test_cache_clean_frees_the_cache_and_nothing_else(cached_networks, run, cli):
    run(results="cache/networks/results")
    assert "backbone (mlp) on moons, seed 0" in cli("cache", "list").stdout
    cli("cache", "clean", "--older-than", 1)
    cli("cache", "clean", "--dry-run")
    assert cached_networks()
    assert "in 2 entries" in cli("cache", "clean").stdout
    assert not cached_networks()
    cli("verify", "cache/networks/results")
