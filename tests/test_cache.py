"""No damage to the cache changes a number, and what is in use is kept."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import osr_bench
from osr_bench.storage import cache
from tests.helpers import described, edit, network_file, networks, records, run, steps

DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:-4096] + bytes(min(len(content), 4096)),
    "emptied": lambda content: b"{}",
    "listed": lambda content: b"[]",
}


def openmax(**settings):
    run("openmax", "own.toml", set={"backbone.epochs": 8}, **settings)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The digest of the predictions that come of an empty cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("clean"))
        patch.setenv("OSR_BENCH_CACHE", str(folder / "cache"))
        described(near=2, far=9), openmax()
        return records()[0].predictions


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "pattern",
    [
        "networks/*/weights.*",
        "networks/*/outputs*",
        "networks/*/about.json",
        "datasets/*/*.npy",
        "datasets/*/*.json",
        "models/*/*.json",
        "models/*/method.*",
    ],
)
def test_a_damaged_file_is_made_again(pattern, damage, cli, clean):
    described(near=2, far=9)
    openmax(unknown="near")
    paths = list(Path("cache").glob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    cli("cache", "list")
    openmax(), openmax(results="new")
    assert {records(name)[0].predictions for name in ("results/local", "new")} == {clean}


def test_every_changed_byte_and_another_name_are_noticed(capsys):
    path, arrays = Path("outputs"), {"logits": np.arange(6.0)}
    cache.write_checked(path, lambda metadata: safetensors.numpy.save(arrays, metadata))
    content = path.read_bytes()
    assert safetensors.numpy.load(cache.read_checked(path))["logits"].tolist() == list(range(6))
    assert cache.read_checked(Path(shutil.copy(path, "other"))) is None
    assert "other is damaged" in capsys.readouterr().err
    for at in range(len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        assert cache.read_checked(path) is None


def test_values_that_changed_in_valid_json_are_noticed(cli):
    run(dataset=described(near=2))
    edit(next(Path("cache").glob("models/*/model.json")), lambda card: card.update(threshold=9))
    assert "damaged" in cli("predict", "own/softmax", "2.npy", code=1).stderr
    edit(next(Path("cache").glob("networks/*/about.json")), lambda a: a.update(seconds=999))
    for path in Path("cache").glob("datasets/*/*.json"):
        edit(path, lambda manifest: manifest["notes"].get("classes", []).reverse())
    run(dataset="own.toml", force=True)
    (record,) = records()
    assert (record.spec.dataset.classes, record.seconds["training"] < 999) == (("0", "1"), True)


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_a_damaged_checkpoint_restarts_the_training(damage, monkeypatch, capsys):
    Path("stop").write_text("0.8")
    with pytest.raises(KeyboardInterrupt):
        run(network_file())
    (path,) = Path("cache").glob("networks/*/checkpoint.*")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    Path("stop").unlink()
    run("mine.py")
    assert "checkpoint.safetensors is damaged" in capsys.readouterr().err
    assert steps().count("0.0") == 2
    monkeypatch.setenv("OSR_BENCH_CACHE", "other")
    run("mine.py", results="clean")
    assert records()[0].predictions == records("clean")[0].predictions


@pytest.mark.parametrize(
    ("use", "kept"),
    [
        (lambda: run("mls", "own.toml"), {"datasets", "networks", "models"}),
        (lambda: run("softmax", "own.toml"), {"datasets"}),
        (lambda: osr_bench.load_model("own/softmax", device="cpu"), {"networks", "models"}),
    ],
    ids=["a new run", "a finished run", "predict"],
)
def test_cleaning_by_age_keeps_what_was_used(use, kept, cli):
    run(dataset=described(near=2))
    for entry in cache.entries(Path("cache")):
        os.utime(entry.path, (time.time() - 40 * 86400,) * 2)
    use()
    cli("cache", "clean", "--older-than", 30)
    assert {entry.kind for entry in cache.entries(Path("cache"))} == kept


def test_cache_clean_frees_the_cache_and_nothing_else(cli):
    run(results="cache/networks/results")
    assert "backbone (mlp) on moons, seed 0" in cli("cache", "list").stdout
    cli("cache", "clean", "--older-than", 1), cli("cache", "clean", "--dry-run")
    assert networks()
    assert "in 2 entries" in cli("cache", "clean").stdout
    assert not networks()
    cli("verify", "cache/networks/results")
