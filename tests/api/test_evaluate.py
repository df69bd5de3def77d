import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import osr_bench
from osr_bench import UsageError

RANDOM = np.random.RandomState(0)
LABEL = np.resize([0, 1, 2, -1], 200)
PREDICTION = np.where((LABEL < 0) | (RANDOM.rand(200) < 0.1), RANDOM.randint(0, 3, 200), LABEL)
SCORE = RANDOM.normal(size=200) + 1.5 * (LABEL < 0)
VALIDATION = (np.arange(200) < 80) & (LABEL >= 0)
TABLE = pd.DataFrame({"label": LABEL, "prediction": PREDICTION, "score": SCORE})


def test_the_metrics_are_scikit_learns_and_the_threshold_is_the_validation_samples():
    split, test = np.where(VALIDATION, "val", "test"), ~VALIDATION
    frame = osr_bench.evaluate(LABEL, PREDICTION, SCORE, split=split, reject=SCORE > 1)
    threshold = np.sort(SCORE[VALIDATION])[56]  # The threshold is the 57th of 60 scores.
    for row, limit in zip(frame.itertuples(), (1, threshold), strict=True):
        decided = np.where(limit < SCORE, -1, PREDICTION)
        assert row.macro_f1 == pytest.approx(f1_score(LABEL[test], decided[test], average="macro"))
        assert row.auroc == pytest.approx(roc_auc_score(LABEL[test] < 0, SCORE[test]))
    assert list(osr_bench.verify("results/local").values()) == [[]]


def test_without_validation_samples_no_threshold_is_taken_from_the_test_data(cells, records, cli):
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
def test_records_of_given_scores_are_drawn_and_ranked():
    osr_bench.evaluate(TABLE, method="<b>")
    osr_bench.evaluate(TABLE.assign(reject=SCORE > 1))
    page = osr_bench.leaderboard("site").read_text()
    assert "&lt;b&gt;" in page
    assert len(osr_bench.plot("own/mine", "figures", format="png")) == 5


def test_seeds_pool_sets_are_columns_and_nothing_is_replaced_unasked(cells):
    named = TABLE.assign(
        unknown_set=np.where(LABEL < 0, np.resize(["near"] * 4 + ["far"] * 4, 200), None)
    )
    for seed in (0, 1, 1):
        scores = SCORE * (1 + seed * (LABEL < 0))
        osr_bench.evaluate(named.assign(score=scores), dataset="pets", seed=seed)
    assert [(cell["unknown"], cell["n"]) for cell in cells(metric="auroc")] == [
        ("far", 2),
        ("near", 2),
    ]
    with pytest.raises(UsageError, match="holds other scores"):
        osr_bench.evaluate(named, dataset="pets", seed=1)
    osr_bench.evaluate(named, dataset="pets", seed=1, force=True)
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


def test_a_misspelt_label_does_not_become_a_class_in_silence(records):
    osr_bench.evaluate(np.where(np.arange(200) == 0, "0x", LABEL.astype(str)), PREDICTION, SCORE)
    assert "never predicted, such as '0x'" in records()[0].warnings[0]


@pytest.mark.parametrize("label", ["Cat", "cat.", "cat\0"])
def test_another_spelling_of_a_class_is_refused(label):
    names = np.array(["cat", "dog", "owl", "unknown"], object)
    with pytest.raises(UsageError, match=r"row 0: .* but 'cat' is\. Spell them alike"):
        osr_bench.evaluate([label, *names[LABEL[1:]]], names[PREDICTION], SCORE)


def test_data_without_a_name_is_never_pooled(cells):
    other = np.random.RandomState(1).normal(size=200)
    for seed, scores in enumerate((SCORE, other)):
        osr_bench.evaluate(LABEL, PREDICTION, scores, seed=seed)
    assert [(cell["n"], cell["mean"]) for cell in cells(metric="auroc")] == [
        (1, pytest.approx(roc_auc_score(LABEL < 0, scores))) for scores in (SCORE, other)
    ]


def test_data_without_a_name_shares_a_table_only_if_its_labels_are_in_the_same_order(records):
    for method, table in (("a", TABLE), ("b", TABLE), ("c", TABLE.sort_values("label"))):
        osr_bench.evaluate(table, method=method)
    tables = {record.spec.method: record.spec.dataset.identity() for record in records()}
    assert tables["a"] == tables["b"] != tables["c"]


@pytest.mark.parametrize("rule", [{"reject": SCORE > 1}, {"higher_is_known": True}])
def test_seeds_of_another_rule_are_not_pooled_and_replace_each_other_only_by_force(cells, rule):
    def evaluate(**options):
        osr_bench.evaluate(LABEL, PREDICTION, SCORE, dataset="pets", **options)

    evaluate(seed=0)
    evaluate(seed=1, **rule)
    assert [cell["n"] for cell in cells(metric="auroc")] == [1, 1]
    with pytest.raises(UsageError, match="holds other scores"):
        evaluate(seed=1)
    evaluate(seed=1, force=True)
    assert [cell["n"] for cell in cells(metric="auroc")] == [2]


def test_scores_in_a_tensor_keep_their_precision():
    import torch

    scores = 1 + 1e-12 * SCORE
    frame = osr_bench.evaluate(list(torch.tensor(LABEL)), PREDICTION, torch.tensor(scores))
    assert frame.auroc[0] == pytest.approx(roc_auc_score(LABEL < 0, scores))
    in_bfloat16 = torch.tensor(SCORE).bfloat16()
    frame = osr_bench.evaluate(LABEL, PREDICTION, in_bfloat16, method="halved")
    assert frame.auroc[0] == pytest.approx(roc_auc_score(LABEL < 0, in_bfloat16.float()))


@pytest.mark.parametrize("name", ["split", "Subset", "set", "partition", "phase"])
def test_a_split_column_is_found_as_run_finds_it(records, name):
    trained = (np.arange(200) >= 160) & (LABEL >= 0)
    split = np.select([VALIDATION, trained], ["Val", "train"], "test")
    TABLE.assign(**{name: split}).to_csv("scores.csv")
    frame = osr_bench.evaluate("scores.csv")
    test = split == "test"
    assert frame.auroc[0] == pytest.approx(roc_auc_score(LABEL[test] < 0, SCORE[test]))
    assert records()[0].threshold == np.sort(SCORE[VALIDATION])[56]


@pytest.mark.parametrize(
    "column", [{"is_test": ~VALIDATION}, {"split": np.where(VALIDATION, "train", "val")}]
)
def test_training_rows_are_left_out_and_the_other_of_two_parts_is_tested(column):
    frame, test = osr_bench.evaluate(TABLE.assign(**column)), ~VALIDATION
    assert frame.auroc[0] == pytest.approx(roc_auc_score(LABEL[test] < 0, SCORE[test]))


def test_a_column_called_set_may_still_name_the_unknown_sets():
    frame = osr_bench.evaluate(TABLE.assign(set=np.where(LABEL < 0, "svhn", "test")))
    assert set(frame.unknown) == {"svhn"}


def test_other_words_for_the_unknown_are_unknown(records):
    marks = np.resize(["OOD", "outlier", "unknown"], 200)
    frame = osr_bench.evaluate(np.where(LABEL < 0, marks, LABEL.astype(str)), PREDICTION, SCORE)
    assert frame.auroc[0] == pytest.approx(roc_auc_score(LABEL < 0, SCORE))
    assert records()[0].spec.dataset.classes == ("0", "1", "2")


@pytest.mark.parametrize("label", ["NA", "?", "-2", "255", "novel", "0 1"])
def test_a_label_that_is_no_class_is_refused_unless_it_is_predicted(label):
    labels = np.where(np.arange(200) == 4, label, LABEL.astype(str))
    with pytest.raises(UsageError, match="row 4: the label"):
        osr_bench.evaluate(labels, PREDICTION, SCORE)
    osr_bench.evaluate(labels, np.where(np.arange(200) == 4, label, PREDICTION.astype(str)), SCORE)


@pytest.mark.parametrize("column", ["label", "prediction", "split", "unknown_set", "note"])
@pytest.mark.parametrize("saved", [False, True])
def test_one_long_cell_takes_little_memory(column, saved):
    table = pd.concat([TABLE] * 10, ignore_index=True).assign(split="test", unknown_set="", note="")
    table[column] = ["x" * 50_000, *table[column][1:]]
    table.to_csv("long.csv")
    osr_bench.evaluate(TABLE)  # The imports are not to be counted.
    tracemalloc.start()
    try:
        osr_bench.evaluate("long.csv" if saved else table, method="long")
        assert column == "note"
    except UsageError as error:
        assert column in str(error) and len(str(error)) < 400
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 20e6  # An array of such cells would take 400 MB.


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,0,high", "'high' in column 'score' is not a finite number"),
        ("0,0,1e39", "'1e.?39' in column 'score' is not a finite number"),
        (",0,0.5", "the label is empty"),
        ("0," + "x" * 501 + ",0.5", "the prediction 'xxx"),
    ],
    ids=["word", "huge", "empty", "long"],
)
def test_a_bad_cell_is_named_by_its_line_below_blank_rows_and_a_repeated_header(row, cause):
    lines = ["My scores", "label,prediction,score", "1,1,0.1", ",,", "Label,Prediction,SCORE", row]
    Path("scores.csv").write_text("\n".join([*lines, "-1,0,0.9"]))
    with pytest.raises(UsageError, match=f"scores.csv, line 6: {cause}"):
        osr_bench.evaluate("scores.csv")
