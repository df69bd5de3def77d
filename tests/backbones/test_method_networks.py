"""`--backbone method:NAME` runs post-hoc methods on the network that another method trains."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import osr_bench
from osr_bench import UsageError
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder


def known_scores(run_name):
    (file,) = ResultsFolder(Path("results/local")).find(run_name)
    return predictions.load(file.content, file.path).known.score


def test_the_network_is_trained_once_and_its_scores_are_the_methods_own(
    run, network_file, logged_steps, records
):
    mine = network_file()
    run(mine)
    steps = len(logged_steps())
    frame = run("mls,knn,react", backbone=f"method:{mine}")
    assert len(logged_steps()) == steps > 0
    assert frame.auroc.notna().all()
    np.testing.assert_allclose(known_scores("moons/mls"), known_scores("moons/Mine"), atol=1e-6)
    assert {record.spec.backbone_name for record in records() if record.spec.trainer} == {
        "mine.py:Mine"
    }
    assert not any(osr_bench.verify().values())


def test_a_class_from_python_and_a_file_without_the_prefix_are_the_same_backbone(run, network_file):
    from osr_bench_methods.logitnorm import LogitNorm

    named = run("mls", backbone="method:LogitNorm").auroc.tolist()
    assert run("mls", backbone=LogitNorm).auroc.tolist() == named
    mine = network_file()
    assert run("mls", backbone=mine).key.equals(run("mls", backbone=f"method:{mine}").key)


def test_the_trainers_settings_make_a_grid_and_reach_its_own_run_too(run, records):
    settings = {"logitnorm.temperature": [0.04, 0.5], "logitnorm.recipe.epochs": 3}
    run("softmax,logitnorm", backbone="method:logitnorm", set=settings)
    aurocs = {}
    for record in records():
        trainer = record.spec.trainer or record.spec
        assert trainer.recipe.epochs == 3
        (cell,) = record.cells.values()
        aurocs.setdefault(trainer.params["temperature"], []).append(cell.metrics["auroc"])
    assert aurocs[0.04][0] == aurocs[0.04][1] != aurocs[0.5][0] == aurocs[0.5][1]


def test_an_edited_loss_trains_a_new_backbone(run, network_file):
    first = run("mls", backbone=network_file())
    second = run("mls", backbone=network_file(loss="-F.cross_entropy(logits, y)"))
    assert first.accuracy[0] > 0.5 > second.accuracy[0]


def test_a_score_on_a_network_that_saw_outliers_is_ranked_apart(on_pets, class_folders, records):
    outliers = class_folders("others", classes=("a", "b", "c", "d", "e"), first=50)
    shutil.rmtree(outliers / "a"), shutil.rmtree(outliers / "b"), shutil.rmtree(outliers / "c")
    on_pets("energy", backbone="method:oe", auxiliary="./others")
    (record,) = records()
    assert record.spec.auxiliary.name == "others"
    assert "auxiliary outliers others" in osr_bench.table()


def test_an_export_holds_the_trainers_code_and_needs_trust(run, network_file):
    run("knn", backbone=network_file())
    x = np.random.RandomState(0).normal(size=(5, 2)).astype(np.float32)
    expected = osr_bench.load_model("moons/knn").predict(x).score
    osr_bench.export_model("moons/knn", "model")
    Path("mine.py").unlink()
    shutil.rmtree("cache")
    with pytest.raises(UsageError, match="trust"):
        osr_bench.load_model("model")
    assert osr_bench.load_model("model", trust_code=True).predict(x).score.equals(expected)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["arpl", "arpl-cs", "cgdl", "crosr", "cssr", "doc", "proser"])
def test_each_built_in_network_keeps_its_logits_as_a_backbone(on_pets, trainer, as_batch):
    on_pets(f"knn,{trainer}", backbone=f"method:{trainer}")
    models = [osr_bench.load_model(f"pets/{name}", device="cpu") for name in ("knn", trainer)]
    ((_, x),) = models[0].reader.pieces("pets/cat")
    as_backbone, own = (model.network(as_batch(x))["logits"].numpy() for model in models)
    np.testing.assert_allclose(as_backbone, own, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "settings", "words"),
    [
        ("mls", {"backbone": "method:knn"}, "post-hoc and trains no network"),
        ("mls", {"set": {"backbone.epochs": 2}}, "set logitnorm.recipe.epochs"),
        ("mls", {"frozen": True}, "takes no --pretrained"),
        ("proser", {}, "tunes a plain backbone"),
        ("mls", {"backbone": "method:proser", "set": {"proser.temperature": 2}}, "not change"),
        ("react", {"backbone": "method:arpl"}, "no linear head"),
    ],
)
def test_what_cannot_work_is_refused_before_any_training(run, method, settings, words):
    with pytest.raises(UsageError, match=words):
        run(method, **{"backbone": "method:logitnorm"} | settings)
