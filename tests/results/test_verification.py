"""No edited label or number gets past `verify` or on to the leaderboard."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import osr_bench

ROOT = Path(__file__).parents[2]


def native_decision(record):
    return record["cells"]["noise"]["decisions"]["native"]


def delete_noise_column(record):
    del record["cells"]["noise"]
    record["columns"].remove("noise")


# Each edit is paired with the words that `verify` must print.
EDITS = {
    "f1": (lambda r: native_decision(r)["metrics"].update(macro_f1=0.987), "macro_f1 is 0.987"),
    "auroc": (lambda r: r["cells"]["noise"]["metrics"].update(auroc=0.1), "auroc is 0.1"),
    "threshold": (lambda r: r.update(threshold=0.1), "the threshold is 0.1"),
    "spec": (lambda r: r["spec"].update(preset="paper"), "specification was edited"),
    "value": (lambda r: r["request"]["params"].update(threshold=0.5), "parameters"),
    "hidden parameter": (lambda r: r["request"].update(params={}), "checksum"),
    "hidden recipe": (lambda r: r["request"].update(recipe={}), "checksum"),
    "hidden backbone": (lambda r: r["request"].update(backbone=None), "checksum"),
    "backbone": (lambda r: r["request"].update(backbone="timm:vit"), "its backbone"),
    "seed": (lambda r: r["request"].update(seed=4), "its seed"),
    "own rule": (lambda r: r.update(own_rule=False), "own_rule is false"),
    "cell": (lambda r: r["cells"].pop("noise"), "column was deleted"),
    "column": (delete_noise_column, "column was deleted"),
    "metric": (lambda r: r["cells"]["noise"]["metrics"].pop("oscr"), "oscr was deleted"),
    "recall": (lambda r: native_decision(r)["metrics"].pop("known_recall"), "recall was deleted"),
    "confusion": (lambda r: native_decision(r)["confusion"].pop(), "confusion matrix differs"),
}


@pytest.fixture(scope="module")
def sound_results(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    changes = {"softmax.threshold": 0.9, "backbone.epochs": 2, "backbone.widths": [4, 8]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OSR_BENCH_CACHE", str(folder / "cache"))
        run(dataset="digits", backbone="resnet18", set=changes, results=folder / "results")
        run("mls", "digits", results=folder / "results")
    return folder / "results"


@pytest.fixture
def record_path(sound_results):
    shutil.copytree(sound_results, "results/local")
    (record_path,) = Path("results/local/digits").glob("softmax*.json")
    assert not any(osr_bench.verify().values())
    return record_path


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_record_is_refused(edit_json, record_path, name, cli):
    change, words = EDITS[name]
    edit_json(record_path, change)
    done = cli("verify", code=1)
    assert words in done.stdout
    assert "1 of 2" in done.stderr
    assert record_path.name in cli("leaderboard", "--out", "site").stderr
    for page in ("leaderboard.md", "index.html"):
        assert "softmax" not in Path("site", page).read_text()
        assert "left out as edited or damaged: 1" in Path("site", page).read_text()
    done = cli("table")
    assert "softmax" not in done.stdout
    assert f"{record_path.name} was edited" in done.stderr


def test_missing_or_other_predictions_are_refused(record_path):
    softmax_file, mls_file = (
        next(record_path.parent.glob(f"{name}*.npz")) for name in ("softmax", "mls")
    )
    shutil.copy(mls_file, softmax_file)
    assert (
        "not those that the record was made from" in osr_bench.verify(record_path)[record_path][0]
    )
    softmax_file.unlink()
    assert "are missing" in osr_bench.verify(record_path)[record_path][0]


def test_an_edited_record_is_made_again(edit_json, run):
    first = run()
    edit_json(first.path[0], lambda r: r["cells"]["background"]["metrics"].update(auroc=1.0))
    assert run().equals(first)


def test_paths_may_be_shortened_and_the_file_reformatted(cells, edit_json, record_path):
    before = cells()
    edit_json(record_path, lambda r: r["request"]["data"].update(reference="./digits"))
    assert cells() == before
    assert not any(osr_bench.verify().values())


# The folders are listed by name, since a user's own runs go into `results` too.
COMMITTED_FOLDERS = (
    "ablations",
    "beta",
    "densenet",
    "openood",
    "pretrained",
    "reference",
    "strong",
    "tables",
    "tutorial",
)


def test_every_committed_record_is_sound(records):
    paths = [
        path for name in COMMITTED_FOLDERS for path in ROOT.glob(f"results/{name}/*/**/*.json")
    ]
    # A `.status` folder holds a run's progress files, which are not records.
    paths = [path for path in paths if ".status" not in path.parts]
    loaded = [record for name in COMMITTED_FOLDERS for record in records(ROOT / "results" / name)]
    assert len(loaded) == len(paths) > 100


def test_the_figures_of_a_shifted_set_are_recomputed(run, rewrite_record):
    np.savez(
        "foggy.npz", x=np.random.RandomState(0).normal(size=(40, 2)), y=["upper", "lower"] * 20
    )
    path = Path(run(shift=["./foggy.npz"]).path[0])
    assert osr_bench.verify(path) == {path: []}
    content = json.loads(path.read_text())
    content["shifted"]["foggy"]["accuracy"] += 0.1
    content["shifted"]["foggy"]["accepted"]["native"] += 0.1
    rewrite_record(path, content)
    accuracy, accepted = osr_bench.verify(path)[path]
    assert accuracy.startswith("the shifted set foggy: accuracy is")
    assert accepted.startswith("the shifted set foggy, accepted: native is")
