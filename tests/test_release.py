"""What release 0.1.0 wrote still opens, and what was written against it still runs."""

import inspect
import json
import pkgutil
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

import osr_bench
from osr_bench.cli import app
from osr_bench.core import registry
from osr_bench.results import record
from tests.helpers import RELEASE, cells, records

ANSWERS, INTERFACE = (
    json.loads((RELEASE / f"{name}.json").read_text()) for name in ("answers", "interface")
)
RECORDS = sorted(RELEASE.glob("results/tiles/*.json"))
SAMPLES = np.load(RELEASE / "samples.npy")
HERE = {"executor": "inline", "device": "cpu"}


@pytest.fixture(autouse=True)
def as_the_release_ran(monkeypatch):
    """With its plugins installed and its data imported, in float32."""
    monkeypatch.syspath_prepend(RELEASE / "site")
    monkeypatch.setattr("osr_bench.training.hardware._has_bfloat16", lambda device: False)
    shutil.copytree(RELEASE / "data", "store")
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()


@pytest.mark.parametrize("name", ANSWERS)
def test_an_export_gives_the_answers_that_it_gave(name):
    model = osr_bench.load_model(RELEASE / "exports" / name, device="cpu", trust_code=True)
    then = ANSWERS[name]
    for decision in ("native", "calibrated"):
        now = model.predict(SAMPLES, decision)
        assert now.label.tolist() == then[decision]
    assert now.nearest.tolist() == then["nearest"]
    np.testing.assert_allclose(now.score, then["score"], 1e-3, 1e-4 * np.ptp(then["score"]))


def test_records_verify_and_make_the_same_table(capsys):
    assert osr_bench.verify(RELEASE / "results") == {path: [] for path in RECORDS}
    then = json.loads((RELEASE / "table.json").read_text())
    for new, old in zip(cells(RELEASE / "results"), then, strict=True):
        assert old.items() <= new.items()
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.name.partition("-")[0])
def test_a_record_repeats_its_run(path):
    now = osr_bench.run(record=path, **HERE)
    then = osr_bench.load_results(RELEASE / "results").query("path == @path.as_posix()")
    (new,), old = records(), record.read(path)
    assert (new.spec.recipe.epochs, new.spec.seed) == (old.spec.recipe.epochs, old.spec.seed)
    assert now.label.tolist() == then.label.tolist()
    if new.spec.version == old.spec.version:  # another version may score in another way
        assert now.auroc.tolist() == pytest.approx(then.auroc.tolist(), abs=0.05)


def test_a_new_run_stands_beside_the_releases_record_of_it():
    shutil.copytree(RELEASE / "results", "results/local")
    before = [cell["mean"] for cell in cells(method="centroid")]
    osr_bench.run("centroid", "tiles", preset="smoke", set={"backbone.widths": [4] * 3}, **HERE)
    after = cells(method="centroid")
    assert (len(after), max(cell["n"] for cell in after)) == (2 * len(before), 1)
    assert set(before) <= {cell["mean"] for cell in after}


def test_a_fitted_model_in_the_cache_predicts_as_in_its_record():
    shutil.copytree(RELEASE / "cache", "cache")
    model = osr_bench.load_model("tiles/smoothed", RELEASE / "results", device="cpu")
    saved = np.load(next(RELEASE.glob("results/tiles/smoothed*.npz")))
    np.testing.assert_allclose(model.predict(SAMPLES[:6]).score, saved["known/score"][:6], 1e-4)


def test_imported_data_is_whole(cli):
    lines = cli("data", "verify").stdout.splitlines()
    assert next(line for line in lines if line.startswith("tiles")).split()[1] == "ready"


@pytest.mark.slow
def test_a_users_program_runs(capsys):
    shutil.rmtree("store")
    runpy.run_path(str(RELEASE / "script.py"), run_name="__main__")
    assert capsys.readouterr().out == "finished\n"


def test_every_flag_name_argument_and_key_is_still_there(cli):
    for words, flags in INTERFACE["flags"].items():
        command = typer.main.get_command(app)
        for word in words.split():
            command = command.commands[word]
        assert set(flags) <= {o for p in command.params for o in (*p.opts, *p.secondary_opts)}
    for name, arguments in INTERFACE["arguments"].items():
        found = pkgutil.resolve_name(name)
        if arguments:
            assert [a for a in inspect.signature(found).parameters if a in arguments] == arguments
    for table, keys in INTERFACE["settings"].items():
        Path("m.toml").write_text("[slurm]\n" * (table == "slurm") + "no_such_key = 1")
        choices = cli("run", "--config", "m.toml", code=2).stderr.partition("Choices: ")[2]
        assert set(keys) <= set(choices.strip(".\n").split(", "))


@pytest.mark.slow
def test_a_record_of_a_timm_backbone_repeats_and_its_model_loads():
    (path,) = RELEASE.glob("timm/*.json")
    osr_bench.run(record=path, **HERE)
    (new,), old = records(), record.read(path)
    assert (new.spec.recipe, new.label) == (old.spec.recipe, old.label)
    model = osr_bench.load_model(osr_bench.export_model(new.key, "model"), device="cpu")
    assert list(model.network.module.state_dict())[:3] == ["mean", "std", "model.conv1.0.weight"]
