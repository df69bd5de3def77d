"""Rows on one network are tested on the test samples, and no untested pair looks tested."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import osr_bench
from osr_bench.api.reports import run_groups_in
from osr_bench.evaluation.operating import NATIVE
from osr_bench.results import column_ranks, sample_tests
from osr_bench.results.column_ranks import Covers, PairVerdict, Verdict

REFERENCE = Path(__file__).parents[2] / "results/reference"


def store(method, apart, *, noise=0, seed=0, predicted=0, known=300, unknown=300):
    """Store scores on two unknown sets that are copies of each other."""
    random = np.random.RandomState(noise)
    labels = [*np.arange(known) % 3, *["unknown"] * 2 * unknown]
    scores = np.r_[random.normal(size=known), np.tile(random.normal(apart, size=unknown), 2)]
    osr_bench.evaluate(
        labels,
        (np.arange(len(labels)) + predicted) % 3,
        scores,
        unknown_set=[""] * known + ["near"] * unknown + ["far"] * unknown,
        method=method,
        dataset="own",
        seed=seed,
    )


def test_marks_tell_behind_tied_and_untested_apart_in_every_format(cells, markdown_rows):
    store("best", 2)
    store("alike", 1.9, noise=1)
    store("poor", 0.5)
    store("retrained", 0.5, predicted=1)
    options = {"metric": "auroc", "unknown": "near", "significance": True}
    rows = markdown_rows(text := osr_bench.table(**options))
    marks = {name: row["near"].strip("*.0123456789") for name, row in rows.items()}
    assert marks == {"best": "", "alike": "", "poor": "†", "retrained": "?"}
    assert "does not cover the training" in text
    assert "t-test" not in text
    entries = {entry["method"]: entry for entry in cells(**options)}
    fields = "behind_best", "against_best", "test_covers"
    assert [entries["poor"][name] for name in fields] == [True, "worse", "test samples"]
    assert [entries["retrained"][name] for name in fields] == [None, "untested", None]
    assert {entries[name]["against_best"] for name in ("best", "alike")} == {"best", "tied"}
    latex = osr_bench.table(**options, format="latex")
    caption = next(line for line in latex.splitlines() if line.startswith("\\caption"))
    assert "test samples, not of training" in caption
    assert "? Not tested" in caption
    assert latex.count("$^?$") == 1
    assert f"{entries['retrained']['mean']:.3f}?" in osr_bench.table(**options, format="rich")


def test_verdicts_mirror_each_other_and_can_go_without_the_bootstrap():
    store("good", 2)
    store("poor", 0.5)
    (group,) = run_groups_in("results/local", (), ())
    for metric in ("auroc", "aurc"):  # Lower is better for AURC.
        verdicts = column_ranks.verdicts(group.rows, group.mean, metric, NATIVE)
        assert verdicts[0][1] == PairVerdict(Verdict.BETTER, Covers.TEST_SAMPLES)
        assert verdicts[1][0] == PairVerdict(Verdict.WORSE, Covers.TEST_SAMPLES)
    quick = column_ranks.verdicts(group.rows, group.mean, "auroc", NATIVE, bootstrap=False)
    assert quick[0][1] == PairVerdict(Verdict.UNTESTED, reason=sample_tests.NOT_ASKED)


def test_the_columns_of_a_mean_share_their_known_samples():
    store("a", 1, known=40, unknown=4000)
    store("b", 1, known=40, unknown=4000, noise=1)
    frame = osr_bench.compare("a", "b", metric="auroc").set_index("unknown")
    widths = frame.high - frame.low
    assert widths["mean of these"] == pytest.approx(widths["near"], rel=0.03)  # and not 1/√2 of it


def test_p_values_are_fine_enough_for_a_correction_over_many_pairs(cells):
    for index in range(9):  # 36 pairs need a p-value below 1 in 720.
        store(f"method{index}", 1 + (index == 0), noise=index)
    entries = cells(metric="auroc", unknown="near", significance=True)
    assert [entry["behind_best"] for entry in entries] == [False] + [True] * 8


def test_seeds_that_repeat_the_same_scores_are_no_evidence():
    for seed in range(3):
        store("a", 1, seed=seed)
        store("b", 1, seed=seed, noise=1)
    frame = osr_bench.compare("a", "b", metric="auroc")
    assert set(frame.verdict) == {"the test samples cannot tell"}
    assert set(frame.n) == {1}


def test_missing_predictions_or_few_samples_leave_a_pair_untested(cli):
    store("a", 2, unknown=5)
    store("b", 0, unknown=5)
    assert set(osr_bench.compare("a", "b", metric="auroc").reason) == {sample_tests.TOO_FEW}
    next(Path("results").rglob("a-*.npz")).unlink()
    frame = osr_bench.compare("a", "b", metric="auroc")
    assert set(frame.verdict) == {"not tested"}
    assert frame.low.isna().all()
    assert "run --force" in cli("compare", "a", "b", "--metric", "auroc").stdout
    assert "†" not in osr_bench.table(metric="auroc", significance=True)


def test_one_seed_tests_the_scores_of_one_network_but_not_two_trainings(run, cli):
    run("mls,knn", set={"backbone.epochs": [1, 2]})
    same = osr_bench.compare("mls (backbone.epochs=1)", "knn (backbone.epochs=1)")
    assert same.covers.item() == "test samples"
    trainings = "mls (backbone.epochs=1)", "mls (backbone.epochs=2)"
    assert osr_bench.compare(*trainings).verdict.item() == "not tested"
    assert "Add seeds" in cli("compare", *trainings).stdout


def test_given_outputs_get_no_advice_of_seeds_and_no_preset(run, cli):
    random, y = np.random.RandomState(0), np.arange(800) % 4
    logits = 3 * np.eye(4)[y, :3] + random.normal(size=(800, 3))
    np.savez("outputs.npz", logits=logits, y=np.where(y == 3, -1, y))
    run("mls", "outputs.npz", backbone="given", unknown="-1", seeds="0-1")
    run("softmax", "outputs.npz", backbone="given", unknown="-1", seeds=5)
    text = cli("compare", "mls", "softmax", "--metric", "auroc").stdout
    assert "mls is better" in text
    text += osr_bench.table(significance=True, format="latex")
    assert "--seeds" not in text
    assert "preset" not in text


def test_the_class_splits_show_auroc_unless_another_metric_is_asked_for(cells):
    assert {cell["metric"] for cell in cells(REFERENCE / "cifar+10")} == {"auroc"}
    assert set(osr_bench.compare("mls", "softmax", REFERENCE / "mnist-split").metric) == {"auroc"}
    assert set(osr_bench.compare("mls", "softmax", REFERENCE / "mnist").metric) == {"macro_f1"}


def test_older_records_get_aurc_from_their_predictions_or_say_why_not(cells):
    older = Path(__file__).parents[1] / "fixtures/release-0.2.0/results"
    by_metric = [[cell["mean"] for cell in cells(older, metric=name)] for name in ("augrc", "aurc")]
    pairs = [pair for pair in zip(*by_metric, strict=True) if pair[0] is not None]
    assert pairs
    assert all(0 < augrc < aurc < 1 for augrc, aurc in pairs)
    bare = shutil.copytree(older, "bare", ignore=shutil.ignore_patterns("*.npz"))
    assert cells(bare, metric="aurc")[0]["reason"].startswith("no predictions")


def test_the_samples_of_a_group_are_drawn_together(run):
    random, y = np.random.RandomState(0), np.arange(600) % 4
    logits = (2 * np.eye(4)[y, :3] + random.normal(size=(600, 3))).repeat(9, axis=0)
    arrays = {"logits": logits + random.normal(scale=1e-3, size=logits.shape), "y": y.repeat(9)}
    widths = []
    for name, more in (("related", {"groups": np.arange(600).repeat(9)}), ("independent", {})):
        np.savez(f"{name}.npz", **arrays, **more)
        run("mls,softmax", f"{name}.npz", backbone="given", unknown="3", results=name)
        frame = osr_bench.compare("mls", "softmax", name, metric="auroc")
        widths.append((frame.high - frame.low).item())
        assert not any(osr_bench.verify(name).values())
    assert widths[0] == pytest.approx(3 * widths[1], rel=0.15)  # Nine near copies count as one.
    assert stored_group_sizes("related") == {"validation": {9}, "known": {9}, "unknown": {9}}


def test_an_image_and_its_corruptions_are_one_group(run):
    run("mls", "digits", shift="noise,blur", full_spectrum=True, set={"backbone.epochs": 1})
    assert stored_group_sizes("results") == {"known": {3}}


def stored_group_sizes(folder):
    with np.load(next(Path(folder).rglob("*.npz"))) as saved:
        groups = {key.split("/")[0]: saved[key] for key in saved if key.endswith("/group")}
    return {name: set(np.bincount(numbers)) - {0} for name, numbers in groups.items()}
