import json
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import osr_bench
from osr_bench.data.folds import held_out_classes
from osr_bench.results.labels import command

SMOKE_SETTINGS = {"preset": "smoke", "executor": "inline", "device": "cpu"}


def write_blobs(file="blobs.npz", test_shift=0):
    """Write a data set of five known classes and no unknown set, and return its path."""
    y = np.arange(500) % 5
    x = np.random.RandomState(0).normal(size=(500, 5)) + 6 * np.eye(5)[y]
    np.savez(file, x_train=x[:400], y_train=y[:400], x_test=x[400:] + test_shift, y_test=y[400:])
    return file


def test_folds_take_turns_and_never_repeat():
    draws = [tuple(held_out_classes(10, fold)) for fold in range(20)]
    assert len(set(draws)) == 20
    assert max(Counter(np.ravel(draws[:3])).values()) == 1
    assert draws[0] == tuple(sorted(np.random.RandomState(0).permutation(10)[:3]))
    assert sorted(held_out_classes(3, fold).item() for fold in range(3)) == [0, 1, 2]


def test_three_classes_give_three_folds_however_many_are_asked_for():
    y = np.arange(300) % 3
    x = np.random.RandomState(0).normal(size=(300, 3)) + 3 * np.eye(3)[y]
    chosen = {"backbone": "given", "frozen": True, "executor": "inline"}
    few, many = (
        osr_bench.select("mls,knn", {"embeddings": x, "labels": y}, folds=folds, **chosen)
        for folds in (3, 12)
    )
    assert many.n.tolist() == [3, 3]
    assert many.equals(few)


def test_select_ranks_methods_and_settings_and_exports_the_best(
    cached_networks, inline_flags, method_file, records, cli
):
    backwards = method_file(name="Backwards", score="inputs.logits.max(1)")
    words = (
        "select",
        "--dataset",
        write_blobs(),
        "--method",
        f"{backwards},knn",
        "--set",
        "knn.k=2,5",
    )
    words += "--folds", "3", "--accept", "0.9", *inline_flags
    ranking = json.loads(cli(*words, "--format", "json").stdout)
    assert [row["verdict"] for row in ranking[::2]] == ["best", "worse"]
    assert ranking[2]["method"] == "Backwards"

    frame = osr_bench.load_results(accept=0.9).query("decision == 'calibrated'")
    folds = frame.pivot_table("macro_f1", "seed", "label")
    best, second = (folds[row["method"]] for row in ranking[:2])
    assert best.mean() == folds.mean().max() == pytest.approx(ranking[0]["mean"])
    assert ranking[0]["low"] == pytest.approx(stats.ttest_1samp(best, 0).confidence_interval().low)
    paired = stats.ttest_rel(second, best).confidence_interval()
    assert (ranking[1]["difference_low"], ranking[1]["difference_high"]) == pytest.approx(paired)

    trained = cached_networks()
    assert len(trained) == 3 + 1
    assert "Its model is in model" in cli(*words, "--out", "model").stdout
    assert cached_networks() == trained
    model = osr_bench.load_model("model")
    assert model.method.params.k == int(ranking[0]["method"][-2])
    assert model.predict(6 * np.eye(5)).label.tolist() == list("01234")
    assert model.threshold < osr_bench.load_model(ranking[0]["run"]).threshold

    fold = next(r for r in records() if r.spec.seed == 2 and r.spec.method == "knn")
    again = shlex.split(command(fold.spec, fold.request, fold.columns))[1:]
    assert "Nothing to do" in cli(*again).stderr
    assert not any(osr_bench.verify().values())


def test_test_samples_have_no_part_in_the_choice():
    first, second = (
        osr_bench.select(
            "mls,knn", write_blobs(test_shift=shift), folds=2, metric="auroc", **SMOKE_SETTINGS
        )
        for shift in (0, 50)
    )
    of_final_run = ["run", "test_accuracy", "test_accepted"]
    assert first.drop(columns=of_final_run).equals(second.drop(columns=of_final_run))


@pytest.mark.slow
def test_several_data_sets_are_averaged_over_the_default_methods():
    ranking = osr_bench.select(dataset=["digits", write_blobs()], folds=2, **SMOKE_SETTINGS)
    assert {"mls", "knn", "aosr"} < set(ranking.method)
    assert ranking.run.isna().all()
    per_set = osr_bench.load_results().query("decision == 'calibrated' and method == 'mls'")
    assert ranking.set_index("method")["mean"]["mls"] == pytest.approx(per_set.macro_f1.mean())


def test_a_candidate_that_fails_cannot_win(inline_flags, method_file, cli):
    broken = method_file(name="Broken", score="1 / 0")
    words = (
        "--dataset",
        write_blobs(),
        "--method",
        f"{broken},mls",
        "--folds",
        "2",
        "--out",
        "model",
    )
    assert (
        "Broken: failed: ZeroDivisionError" in cli("select", *words, *inline_flags, code=1).stdout
    )
    assert osr_bench.load_model("model").classes == tuple("01234")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--dataset", "moons"), "three known classes"),
        (("--dataset", "digits", "--folds", "1"), "2 to 100"),
        (("--dataset", "digits", "--unknown", "noise"), "own unknowns"),
        (("--dataset", "digits", "--metric", "auroc,oscr"), "one metric"),
        (("--dataset", "digits", "--out", "."), "not an empty folder"),
        (("--dataset", "digits,moons", "--out", "model"), "one data set"),
        ((), "Name a data set"),
    ],
)
def test_mistakes_are_refused_before_any_training(cached_networks, cli, words, message):
    Path("file").touch()
    assert message in cli("select", *words, code=2).stderr
    assert not cached_networks()


def test_the_folds_choose_the_rate_for_a_share_of_unknowns_and_the_export_keeps_it(cli):
    y = np.arange(2000) % 5
    data = {
        "embeddings": np.random.RandomState(0).normal(size=(2000, 5)) + 3 * np.eye(5)[y],
        "y": y,
    }
    chosen = {"backbone": "given", "frozen": True, "executor": "inline", "folds": 2}

    def best(**options):
        return osr_bench.select("mls", data, **chosen, **options).iloc[0]

    few, many = (
        best(accept="best", unknown_share=0.02),
        best(accept="best", unknown_share=0.8, out="m"),
    )
    assert many.accept < 0.8 < 0.95 < few.accept
    assert many["mean"] == best(accept=many.accept, unknown_share=0.8)["mean"]
    assert all(many["mean"] > best(accept=rate, unknown_share=0.8)["mean"] for rate in (0.9, 0.95))
    assert osr_bench.load_model("m").card.accept == many.accept
    assert many.test_accepted == pytest.approx(many.accept, abs=0.1)
    assert (
        "--unknown-share" in cli("select", "--dataset", "digits", "--accept", "best", code=2).stderr
    )
