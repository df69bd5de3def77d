"""What hits the cache and what misses it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from osr_bench.runs import matrix, runner
from tests.helpers import INLINE, cells, class_folders, method_file, networks, picture, records, run

PLUGIN = """
from pathlib import Path
import numpy as np
from osr_bench.dataset import Dataset, Known, Part
from osr_bench.errors import Unavailable

def part(seed, labelled=True):
    y = np.arange(200) % 2
    x = np.random.RandomState(seed).normal(size=(200, 4)) + 3 * y[:, None]
    return Part.of(x.astype(np.float32), y if labelled else None)

class Late(Dataset):
    unknown_sets = ("early", "late")
    def known(self, store):
        return Known(("a", "b"), (4,), part(0), part(1))
    def unknown(self, name, store):
        if name == "late" and not Path("arrived").exists():
            raise Unavailable("It is in the post.", "in the post")
        return part(len(name), False)
"""


def keys(**changes):
    given = {"method": "softmax", "dataset": "pets", "unknown": "fox", "preset": "smoke"}
    (job,) = runner.prepare([matrix.build(**given | changes)]).jobs
    return job.key, job.network_key


@pytest.mark.parametrize(
    ("change", "retrains"),
    [
        ({"seeds": 1}, True),
        ({"preset": "fast"}, True),
        ({"image_size": 8}, True),
        ({"unknown": "dog"}, True),
        ({"set": {"backbone.lr": 0.01}}, True),
        ({"set": {"softmax.threshold": 0.9}}, False),
        ({"method": "aosr"}, False),
    ],
)
def test_a_change_misses_the_cache(change, retrains):
    class_folders("pets")
    before, after = keys(), keys(**change)
    assert before[0] != after[0]
    assert (before[1] != after[1]) == retrains


def test_changed_data_code_or_version_misses_and_a_spelt_out_default_does_not(monkeypatch):
    class_folders("pets")
    seen = [keys()[0]]
    assert keys(set={"softmax.threshold": 0.5}, jobs=4, results="elsewhere")[0] == seen[0]
    monkeypatch.setattr("osr_bench_methods.softmax.Softmax.version", 2)
    seen += [keys()[0], keys(method=method_file())[0], keys(method=method_file("x = 1"))[0]]
    picture(0, 99).save("pets/cat/0.png")
    assert len({*seen, keys()[0]}) == 5


def test_changed_code_without_a_new_version_warns(cli, monkeypatch):
    run()
    monkeypatch.setattr("osr_bench.registry.source_hash", lambda cls: "edited")
    assert (
        "has changed since"
        in cli("run", "--method", "softmax", "--dataset", "moons", *INLINE).stderr
    )


def test_reordering_methods_and_moving_folders_recomputes_nothing(monkeypatch, capsys):
    class_folders("pets")
    first = run("softmax,openmax", "pets", unknown="fox")
    trained = networks()
    for folder in ("pets", "cache", "results"):
        shutil.move(folder, f"moved/{folder}")
    monkeypatch.chdir("moved")
    monkeypatch.setenv("OSR_BENCH_CACHE", "cache")
    again = run("openmax,softmax", "pets", unknown="fox")
    assert "Nothing to do" in capsys.readouterr().err
    assert first.drop(columns="path").equals(again.drop(columns="path"))
    run("softmax", "pets", unknown="fox", set={"softmax.threshold": 0.9})
    assert networks() == trained
    assert len(trained) == 1


def test_replacing_the_test_data_changes_nothing_that_is_fitted(monkeypatch):
    for name, first in (("a", 50), ("b", 70)):
        class_folders(f"{name}/train"), class_folders(f"{name}/test", count=4, first=first)
        monkeypatch.setenv("OSR_BENCH_CACHE", f"cache-{name}")
        run("aosr,cgdl", name, unknown="fox", results=f"results-{name}", set={"aosr.steps": 100})

    def fitted(name):
        files = [
            *Path(f"cache-{name}").glob("*/*/method.*"),
            *Path(f"cache-{name}").glob("*/*/weights.*"),
        ]
        return sorted(file.read_bytes() for file in files), sorted(
            r.threshold for r in records(f"results-{name}")
        )

    assert len(fitted("a")[0]) == 4
    assert fitted("a") == fitted("b")


def test_a_missing_set_leaves_a_reason_and_is_filled_in_alone(capsys):
    Path("late.py").write_text(PLUGIN)
    counting = method_file(
        """
        def fit(self, train, validation):
            print("fit", file=open("calls", "a"))
        def predict(self, inputs):
            print(len(inputs.logits), file=open("calls", "a"))
            return Prediction(inputs.logits.argmax(1), -inputs.logits.max(1))
        """
    )
    run(counting, "late.py")
    assert "The column late stays empty" in capsys.readouterr().err
    early, late = cells()
    assert (late["mean"], late["reason"]) == (None, "no data: in the post")
    Path("arrived").touch()
    Path("calls").unlink()
    run(counting, "late.py")
    assert Path("calls").read_text().split() == [
        "40",
        "200",
    ]  # the validation set, then the new one
    assert cells()[0] == early
    assert np.isfinite(cells()[1]["mean"])


def test_a_record_alone_repeats_its_run(cli, monkeypatch):
    run("openmax", seeds=3, set={"openmax.tail": 7, "backbone.lr": 0.01})
    (path,) = Path("results/local/moons").glob("*.json")
    shutil.copy(path, "sent.json")
    monkeypatch.setenv("OSR_BENCH_CACHE", "another")
    cli(
        "run",
        "--from",
        "sent.json",
        "--results",
        "again",
        "--executor",
        "inline",
        "--device",
        "cpu",
    )
    (first,), (second,) = records(), records("again")
    assert (first.key, first.cells) == (second.key, second.cells)
    assert (
        "seeds cannot be given" in cli("run", "--from", "sent.json", "--seeds", "1", code=2).stderr
    )


def test_results_folders_merge_by_copying():
    run(seeds="0-1"), run(seeds="1-2", results="other")
    shutil.copytree("other", "results/local/from-the-cluster")
    assert cells()[0]["n"] == 3


def test_cache_clean_frees_the_cache_and_nothing_else(cli):
    run(results="cache/networks/results")
    assert "backbone (mlp) on moons, seed 0" in cli("cache", "list").stdout
    cli("cache", "clean", "--older-than", 1), cli("cache", "clean", "--dry-run")
    assert networks()
    assert "in 2 entries" in cli("cache", "clean").stdout
    assert not networks()
    cli("verify", "cache/networks/results")
