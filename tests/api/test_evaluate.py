import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import osr_bench
from osr_bench import UsageError
from tests.helpers import cells, records

RANDOM = np.random.RandomState(0)
LABEL = np.resize([0, 1, 2, -1], 200)
PREDICTION = np.where((LABEL < 0) | (RANDOM.rand(200) < 0.1), RANDOM.randint(0, 3, 200), LABEL)
SCORE = RANDOM.normal(size=200) + 1.5 * (LABEL < 0)
VALIDATION = (np.arange(200) < 80) & (LABEL >= 0)
TABLE = pd.DataFrame({"label": LABEL, "prediction": PREDICTION, "score": SCORE})


def test_the_metrics_are_scikit_learns_and_the_threshold_is_the_validation_samples():
    split, test = np.where(VALIDATION, "val", "test"), ~VALIDATION
    frame = osr_bench.evaluate(LABEL, PREDICTION, SCORE, split=split, reject=SCORE > 1)
    threshold = np.sort(SCORE[VALIDATION])[56]  # the 57th of 60
    for row, limit in zip(frame.itertuples(), (1, threshold), strict=True):
        decided = np.where(limit < SCORE, -1, PREDICTION)
        assert row.macro_f1 == pytest.approx(f1_score(LABEL[test], decided[test], average="macro"))
        assert row.auroc == pytest.approx(roc_auc_score(LABEL[test] < 0, SCORE[test]))
    assert list(osr_bench.verify("results/local").values()) == [[]]


def test_without_validation_samples_no_threshold_is_taken_from_the_test_data(cli):
    TABLE.to_csv("my <odin>.csv")
    assert f"{roc_auc_score(LABEL < 0, SCORE):.3f}" in cli("evaluate", "my <odin>.csv").stdout
    (cell,) = cells()
    assert (cell["method"], cell["mean"], cell["reason"][:12]) == (
        "my <odin>",
        None,
        "no threshold",
    )
    assert records()[0].threshold is None
    cli("verify")
    key = records()[0].key
    assert "has no model" in cli("predict", key, "my <odin>.csv", code=2).stderr
    path = osr_bench.load_results("results/local").path[0]
    assert "no run to repeat" in cli("run", "--from", path, code=2).stderr


@pytest.mark.slow
def test_such_records_are_drawn_and_ranked():
    osr_bench.evaluate(TABLE, method="<b>"), osr_bench.evaluate(TABLE.assign(reject=SCORE > 1))
    page = osr_bench.leaderboard("site").read_text()
    assert "&lt;b&gt;" in page
    assert len(osr_bench.plot("own/mine", "figures", format="png")) == 5


def test_seeds_pool_sets_are_columns_and_nothing_is_replaced_unasked():
    named = TABLE.assign(
        unknown_set=np.where(LABEL < 0, np.resize(["near"] * 4 + ["far"] * 4, 200), None)
    )
    for seed in (0, 1, 1):
        osr_bench.evaluate(named.assign(score=SCORE * (1 + seed * (LABEL < 0))), seed=seed)
    assert [(cell["unknown"], cell["n"]) for cell in cells(metric="auroc")] == [
        ("far", 2),
        ("near", 2),
    ]
    with pytest.raises(UsageError, match="holds other scores"):
        osr_bench.evaluate(named, seed=1)
    osr_bench.evaluate(named, seed=1, force=True)
    assert cells(metric="auroc")[0]["sd"] == 0
    assert len(list(Path("results/local").rglob("*.npz"))) == 2


def test_files_as_people_save_them_give_the_same(cli):
    names = np.array(["cat", "dog", "owl", "Unknown"])
    spelt = pd.DataFrame({"Label": names[LABEL], "Predicted": names[PREDICTION], "Score": -SCORE})
    Path("a.csv").write_text("My scores\n\n" + spelt.to_csv(sep=";", decimal=",", index=False))
    np.savez("b.npz", labels=LABEL.astype(float), predictions=PREDICTION, scores=-SCORE)
    assert "--higher-is-known" in cli("evaluate", "a.csv", "--method", "backwards").stderr
    for file in ("a.csv", "b.npz"):
        (cell,) = json.loads(cli("evaluate", file, "--higher-is-known", "--format", "json").stdout)
        assert cell["mean"] == pytest.approx(roc_auc_score(LABEL < 0, SCORE))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.drop(columns="prediction"), "no column `prediction`"),
        (TABLE.assign(target=LABEL), "both label and target"),
        (TABLE.assign(score=np.where(np.arange(200) == 7, np.nan, SCORE)), "row 7: the score"),
        (TABLE.assign(label=np.abs(LABEL)), "label unknown or -1"),
        (TABLE.assign(prediction=LABEL), "row 3: the prediction must be the best known class"),
        (TABLE.assign(prediction=PREDICTION + 1), "'3' is the label of no known sample"),
        (TABLE.assign(split="validation"), "row 3: only the test split may hold unknown"),
        (TABLE.assign(reject=SCORE), "reject must be true or false"),
        (dict(TABLE) | {"score": SCORE[:5]}, "there are 5 scores"),
    ],
)
def test_doubtful_scores_are_refused(table, cause):
    with pytest.raises(UsageError, match=cause):
        osr_bench.evaluate(table)
    assert not Path("results").exists()


def test_a_misspelt_label_does_not_become_a_class_in_silence():
    osr_bench.evaluate(np.where(np.arange(200) == 0, "0x", LABEL.astype(str)), PREDICTION, SCORE)
    assert "never predicted, such as '0x'" in records()[0].warnings[0]
