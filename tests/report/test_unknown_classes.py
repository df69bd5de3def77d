"""Reports count each unknown class apart, and sweep the openness over those classes."""

import io
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score

import osr_bench
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results import predictions
from osr_bench.results.folder import ResultsFolder

DIGIT_LABELS = load_digits().target
OTHER_DIGITS = DIGIT_LABELS[
    (DIGIT_LABELS >= 6) & (np.random.RandomState(0).random_sample(len(DIGIT_LABELS)) < 0.3)
]


def load_run(results, name):
    (file,) = ResultsFolder(results).find(name)
    return file.content, predictions.load(file.content, file.path)


def decided_labels(prediction):
    """Return the predicted labels, with -1 for each rejected sample."""
    return np.where(prediction.reject, -1, prediction.label)


def test_per_class_counts_equal_a_cross_table(digits, cli):
    _, saved = load_run(digits, "digits/softmax/0")
    text = cli("per-class", "digits/softmax/0", "--results", digits, "--format", "csv").stdout
    frame = pd.read_csv(io.StringIO(text)).query("unknown == 'other-digits'").fillna(-1)
    expected = pd.Series(
        zip(OTHER_DIGITS, decided_labels(saved.unknown["other-digits"]), strict=True)
    ).value_counts()
    counts = {(int(r["class"]), int(r["taken_for"])): r["count"] for _, r in frame.iterrows()}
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
    run("mls", "digits", unknown="other-digits")
    run("mls", "digits", unknown="noise")
    assert (
        load_run(Path("results/local"), "digits/mls/0")[1].classes["other-digits"][1].tolist()
        == (OTHER_DIGITS - 6).tolist()
    )
    run("mls", "digits", unknown="1,4", results="held")
    assert set(osr_bench.per_class("digits/mls/0", "held").dropna(subset="unknown")["class"]) == {
        "1",
        "4",
    }


def test_openness_is_the_mean_f1_over_choices_of_classes(cells, digits):
    sweep = osr_bench.openness(digits, method="aosr").set_index("classes")
    means = []
    for seed in (0, 1):
        _, saved = load_run(digits, f"digits/aosr/{seed}")
        for pair in combinations(range(6, 10), 2):
            others = decided_labels(saved.unknown["other-digits"])[np.isin(OTHER_DIGITS, pair)]
            truth = np.r_[saved.y, [-1] * len(others)]
            means.append(
                f1_score(truth, np.r_[decided_labels(saved.known), others], average="macro")
            )
    assert sweep["mean"][2] == pytest.approx(np.mean(means))
    assert sweep.openness[4] == pytest.approx(1 - np.sqrt(12 / 16))
    options = {"method": "aosr", "accept": 0.9, "unknown_share": 0.2}
    with_all_classes = osr_bench.openness(digits, **options)["mean"].iloc[-1]
    assert with_all_classes == pytest.approx(cells(digits, **options)[0]["mean"])


def test_openness_is_one_command_and_one_figure(digits, cli):
    done = cli("openness", "--results", digits, "--out", "o.svg", "--name", "aosr=_$Ours$")
    assert "4 (13.4%)" in done.stdout
    assert "_$Ours$" in Path("o.svg").read_text(encoding="utf-8")
    assert (
        "several classes"
        in cli("openness", "--results", digits, "--unknown", "noise", code=2).stderr
    )
