"""No damage to the cache changes a number, and what is in use is kept."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

import osr_bench
from osr_bench.core.files import file_digest
from osr_bench.storage import cache
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.entry import Damaged, Entry
from osr_bench.storage.writer import EntryWriter

DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:-4096] + bytes(min(len(content), 4096)),
    "emptied": lambda content: b"{}",
    "listed": lambda content: b"[]",
}


@pytest.fixture(scope="module")
def openmax(run):
    def openmax(**settings):
        run("openmax", "own.toml", set={"backbone.epochs": 8}, **settings)

    return openmax


@pytest.fixture(scope="module")
def clean(described_dataset, openmax, records, tmp_path_factory):
    """The digest of the predictions that come of an empty cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("clean"))
        patch.setenv("OSR_BENCH_CACHE", str(folder / "cache"))
        described_dataset(near=2, far=9), openmax()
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
    described_dataset, openmax, records, pattern, damage, cli, clean
):
    described_dataset(near=2, far=9)
    openmax(unknown="near")
    paths = list(Path("cache").glob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    cli("cache", "list")
    openmax(), openmax(results="new")
    assert {records(name)[0].predictions for name in ("results/local", "new")} == {clean}


def test_every_changed_byte_of_a_file_is_noticed():
    writer = EntryWriter(manifest := Path("outputs.json"))
    writer.add("logits", [np.arange(4.0), np.arange(4.0, 6)])
    writer.finish({})
    path = Entry.open(manifest).file("logits")
    assert np.load(path).tolist() == list(range(6))
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        with pytest.raises(Damaged):
            Entry.open(manifest)["logits"]


def test_rows_may_be_written_in_any_order():
    values, writer = np.arange(12, dtype="f4").reshape(6, 2), EntryWriter(Path("outputs.json"))
    with writer.adding_rows(6) as out:
        for rows in (np.array([4, 5, 0]), np.array([2, 1, 3])):
            out.put(rows, {"logits": values[rows], "first": values[rows, 0]})
    arrays = Entry(writer.path, writer.finish({})).arrays()
    assert list(arrays) == ["logits", "first"]
    np.testing.assert_array_equal(arrays["logits"], values)
    np.testing.assert_array_equal(arrays["first"], values[:, 0])


def test_an_entry_stays_whole_until_its_replacement_is_finished():
    path = Path("entry/checkpoint.json")
    first, second = EntryWriter(path), EntryWriter(path)
    first.add_bytes("state", b"first", ".bin"), first.replace({})
    second.add_bytes("state", b"second", ".bin")
    assert Entry.open(path).file("state").read_bytes() == b"first"
    second.replace({})
    assert [file.read_bytes() for file in path.parent.glob("*.bin")] == [b"second"]


@pytest.mark.parametrize("moment", ["before the hash", "after the hash"])
def test_a_reader_keeps_an_entry_that_is_replaced_under_it(moment, monkeypatch, capsys):
    path = Path("entry/method.json")

    def write(version):
        writer = EntryWriter(path)
        for name in ("state", "weights"):
            writer.add_bytes(name, name.encode() + version, ".bin")
        writer.replace({})

    pending = [b" 2"]

    def digest_while_replacing(file):
        digest = file_digest(file) if moment == "after the hash" else None
        if pending:
            write(pending.pop())
        return digest or file_digest(file)

    write(b" 1")
    monkeypatch.setattr("osr_bench.storage.entry.file_digest", digest_while_replacing)
    assert CacheEntry.find(path).file("state").read_bytes() == b"state 2"
    assert "damaged" not in capsys.readouterr().err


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
    ("use", "kept"),
    [
        (lambda run: run("mls", "own.toml"), {"datasets", "networks", "models"}),
        (lambda run: run("softmax", "own.toml"), {"datasets"}),
        (lambda _: osr_bench.load_model("own/softmax", device="cpu"), {"networks", "models"}),
    ],
    ids=["a new run", "a finished run", "predict"],
)
def test_cleaning_by_age_keeps_what_was_used(described_dataset, run, use, kept, cli):
    run(dataset=described_dataset(near=2))
    for entry in cache.entries(Path("cache")):
        os.utime(entry.path, (time.time() - 40 * 86400,) * 2)
    use(run)
    cli("cache", "clean", "--older-than", 30)
    assert {entry.kind for entry in cache.entries(Path("cache"))} == kept


def test_cache_clean_frees_the_cache_and_nothing_else(cached_networks, run, cli):
    run(results="cache/networks/results")
    assert "backbone (mlp) on moons, seed 0" in cli("cache", "list").stdout
    cli("cache", "clean", "--older-than", 1), cli("cache", "clean", "--dry-run")
    assert cached_networks()
    assert "in 2 entries" in cli("cache", "clean").stdout
    assert not cached_networks()
    cli("verify", "cache/networks/results")


def test_two_writers_of_one_entry_leave_it_whole():
    path = Path("entry/method.json")
    first, second = EntryWriter(path), EntryWriter(path)
    first.add_bytes("state", b"first", ".bin")
    second.add_bytes("state", b"second", ".bin")
    first.replace({})
    second.replace({})
    assert Entry.open(path).file("state").read_bytes() == b"second"
