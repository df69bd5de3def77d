import io
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score, roc_auc_score

import osr_bench
from osr_bench.api.reports import run_groups_in
from osr_bench.evaluation.operating import NATIVE, OperatingPoint
from osr_bench.report.figures import charts, overlays
from osr_bench.report.options import Options
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder

_Y = load_digits().target
OTHERS = _Y[(_Y >= 6) & (np.random.RandomState(0).random_sample(len(_Y)) < 0.3)]


def stored(results, name):
    (file,) = ResultsFolder(results).find(name)
    return file.content, predictions.load(file.content, file.path)


def given(one):
    return np.where(one.reject, -1, one.label)


def test_per_class_counts_equal_a_cross_table(digits, cli):
    _, saved = stored(digits, "digits/softmax/0")
    text = cli("per-class", "digits/softmax/0", "--results", digits, "--format", "csv").stdout
    found = pd.read_csv(io.StringIO(text)).query("unknown == 'other-digits'").fillna(-1)
    expected = pd.Series(
        zip(OTHERS, given(saved.unknown["other-digits"]), strict=True)
    ).value_counts()
    counts = {(int(r["class"]), int(r["taken_for"])): r["count"] for _, r in found.iterrows()}
    assert counts == expected.to_dict()
    assert (
        "does not know the classes"
        in cli("per-class", "digits/softmax/0", "--results", digits).stdout
    )
    strict = osr_bench.per_class("digits/softmax/0", digits, accept=0.5, unknown="noise")
    known = strict[strict.unknown.isna()]
    share = known.dropna(subset="taken_for")["count"].sum() / known["count"].sum()
    assert share == pytest.approx(
        np.mean(saved.known.score <= saved.threshold(OperatingPoint("calibrated", 0.5)))
    )


def test_own_data_keeps_each_unknown_samples_class(class_folders, run):
    class_folders("pets", ("cat", "dog", "fox", "owl"))
    class_folders("wild", ("elk", "emu", "yak"), count=3, first=20)
    Path("wild/emu/20.png").unlink()
    run("mls", "./pets", unknown=["fox,owl", "./wild"], seeds=0)
    totals = (
        osr_bench.per_class("pets/mls/0").dropna(subset="unknown").groupby("class")["count"].sum()
    )
    assert totals.to_dict() == {"elk": 3, "emu": 2, "yak": 3, "fox": 2, "owl": 2}


def test_classes_survive_a_further_set_and_name_held_out_ones(run):
    run("mls", "digits", unknown="other-digits"), run("mls", "digits", unknown="noise")
    assert (
        stored(Path("results/local"), "digits/mls/0")[1].classes["other-digits"][1].tolist()
        == (OTHERS - 6).tolist()
    )
    run("mls", "digits", unknown="1,4", results="held")
    assert set(osr_bench.per_class("digits/mls/0", "held").dropna(subset="unknown")["class"]) == {
        "1",
        "4",
    }


def test_openness_is_the_mean_f1_over_choices_of_classes(cells, digits):
    found = osr_bench.openness(digits, method="aosr").set_index("classes")
    means = []
    for seed in (0, 1):
        _, saved = stored(digits, f"digits/aosr/{seed}")
        for pair in combinations(range(6, 10), 2):
            others = given(saved.unknown["other-digits"])[np.isin(OTHERS, pair)]
            truth = np.r_[saved.y, [-1] * len(others)]
            means.append(f1_score(truth, np.r_[given(saved.known), others], average="macro"))
    assert found["mean"][2] == pytest.approx(np.mean(means))
    assert found.openness[4] == pytest.approx(1 - np.sqrt(12 / 16))
    options = {"method": "aosr", "accept": 0.9, "unknown_share": 0.2}
    whole = osr_bench.openness(digits, **options)["mean"].iloc[-1]
    assert whole == pytest.approx(cells(digits, **options)[0]["mean"])


def test_openness_is_one_command_and_one_figure(digits, cli):
    done = cli("openness", "--results", digits, "--out", "o.svg", "--name", "aosr=_$Ours$")
    assert "4 (13.4%)" in done.stdout
    assert "_$Ours$" in Path("o.svg").read_text(encoding="utf-8")
    assert (
        "several classes"
        in cli("openness", "--results", digits, "--unknown", "noise", code=2).stderr
    )


def test_overlays_are_means_over_seeds_with_the_tables_point(cells, digits):
    (run_group,) = run_groups_in(digits, (), "other-digits")
    drawn = {kind: chart for _, kind, chart in overlays.overlay_charts(run_group, Options())}
    assert [len(chart.traces) for chart in drawn.values()] == [5, 5, 5]
    areas = []
    for seed in (0, 1):
        saved = stored(digits, f"digits/aosr/{seed}")[1]
        scores = saved.known.score, saved.unknown["other-digits"].score
        areas.append(
            roc_auc_score(np.repeat([0, 1], list(map(len, scores))), np.concatenate(scores))
        )
    roc = drawn["roc"].traces[0]
    assert (np.diff(roc.x) * (roc.y[1:] + roc.y[:-1])).sum() / 2 == pytest.approx(
        np.mean(areas), abs=0.003
    )
    cell = cells(digits, method="aosr")[0]
    assert drawn["f1"].traces[0].dot == pytest.approx((cell["accepted"], cell["mean"]))


def test_plot_overlays_methods_and_needs_no_predictions_for_f1(digits, cli):
    runs = "digits/aosr/0", "digits/cgdl/0", "--unknown", "noise", "--format", "svg"
    paths = cli("plot", *runs, "--results", digits, "--accept", "0.9").stdout.split()
    assert [Path(path).stem.rpartition("-")[2] for path in paths] == ["roc", "oscr", "f1"]
    assert all(w in Path(paths[2]).read_text("utf-8") for w in ("aosr", "cgdl", "decision at 90%"))
    shutil.copytree(digits, "bare", ignore=shutil.ignore_patterns("*.npz"))
    done = cli("plot", "--results", "bare", "--unknown", "noise")
    assert done.stdout.split() == [str(Path("figures/digits-smoke-noise-f1.pdf"))]
    assert "no ROC" in done.stderr


def test_a_runs_figures_mark_one_decision(digits):
    record, saved = stored(digits, "digits/aosr/0")
    for point in (NATIVE, OperatingPoint("calibrated")):
        drawn = charts.run_charts(record, saved, point)
        own = record.cells["other-digits"].decisions[point.decision].metrics
        assert drawn["f1"].traces[0].dot == pytest.approx((own["known_recall"], own["macro_f1"]))
        assert drawn["scores"].threshold == (None if point == NATIVE else record.threshold)
