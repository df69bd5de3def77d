"""Stored results give tables at other acceptance rates and other shares of unknowns."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import auc, f1_score, precision_recall_curve

import osr_bench
from osr_bench.results import record as records

ROOT = Path(__file__).parents[2]

FORMAT_1_RESULTS = ROOT / "tests/fixtures/format-1/results"


def saved_arrays(path, name):
    saved = np.load(next(Path(path).parent.glob(f"{Path(path).stem}.*.npz")))
    label, score = (
        np.r_[saved[f"known/{k}"], saved[f"unknown/{name}/{k}"]] for k in ("label", "score")
    )
    truth = np.r_[saved["y"], [-1] * (len(label) - len(saved["y"]))]
    return truth, label, score, np.sort(saved["validation/score"])


def reference_f1(path, name, rank, share=None):
    truth, label, score, validation = saved_arrays(path, name)
    predicted = np.where(score > validation[rank(len(validation)) - 1], -1, label)
    unknown = truth < 0
    weights = share and np.where(unknown, share / unknown.sum(), (1 - share) / (~unknown).sum())
    return f1_score(truth, predicted, average="macro", sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "rank"),
    [
        ({"accept": 0.9}, lambda n: math.ceil(9 * n / 10)),
        ({"accept": "87.5%"}, lambda n: math.ceil(7 * n / 8)),
        ({"decision": "conformal"}, lambda n: math.ceil(19 * (n + 1) / 20)),
        ({"decision": "calibrated", "unknown_share": 0.1}, lambda n: math.ceil(19 * n / 20)),
        ({"accept": 0.8, "unknown_share": 0.7}, lambda n: math.ceil(4 * n / 5)),
    ],
)
def test_a_table_at_any_point_equals_scikit_learn(cells, digits, options, rank):
    paths = osr_bench.load_results(digits).query("method == 'aosr'").path.unique()
    for cell in cells(digits, method="aosr", **options):
        seeds = [
            reference_f1(path, cell["unknown"], rank, options.get("unknown_share"))
            for path in paths
        ]
        assert cell["mean"] == pytest.approx(np.mean(seeds), abs=1e-9)
        assert cell["decision"] != "native"


def test_records_alone_switch_to_the_usual_rates_and_explain_the_others(cells, digits):
    shutil.copytree(digits, "bare", ignore=shutil.ignore_patterns("*.npz"))
    for options in ({"accept": 0.99}, {"accept": 0.9, "decision": "conformal"}):
        assert cells("bare", **options) == cells(digits, **options)
    shared = [
        [cell["mean"] for cell in cells(folder, unknown_share=0.2)] for folder in ("bare", digits)
    ]
    assert shared[0] == shared[1]
    assert {cell["reason"].partition(":")[0] for cell in cells("bare", accept=0.91)} == {
        "no predictions"
    }


def test_a_record_of_release_0_1_0_gets_other_rates_and_later_metrics_from_its_predictions(cells):
    (path,) = FORMAT_1_RESULTS.glob("*/*-????????????.json")
    assert "aupr_out_trapezoid" not in path.read_text()
    measured = next(cell for cell in cells(FORMAT_1_RESULTS, accept=0.9) if cell["n"])
    assert measured["mean"] == pytest.approx(
        reference_f1(path, "background", lambda n: math.ceil(9 * n / 10))
    )
    truth, _, score, _ = saved_arrays(path, "background")
    precision, recall, _ = precision_recall_curve(truth < 0, score)
    later = osr_bench.load_results(FORMAT_1_RESULTS).aupr_out_trapezoid.dropna()
    assert later.tolist() == pytest.approx([auc(recall, precision)] * 2)


def test_a_native_table_shows_what_each_method_accepts(cells, markdown_rows, digits, cli):
    expected = osr_bench.load_results(digits).query("decision == 'native' and method == 'aosr'")
    share = expected.known_recall.mean()
    assert markdown_rows(osr_bench.table(digits))["aosr"]["accepted"] == f"{share:.3f}"
    assert cells(digits, method="aosr")[0]["accepted"] == pytest.approx(share)
    assert f"aosr accepts {share:.1%}" in cli("compare", "aosr", "cgdl", "--results", digits).stdout
    assert "accepted" not in osr_bench.table(digits, metric="auroc")


def test_compare_takes_a_rate(cells, digits):
    a, b = (cells(digits, method=name, accept=0.8)[0]["mean"] for name in ("aosr", "cgdl"))
    assert osr_bench.compare("aosr", "cgdl", digits, accept=0.8).difference[0] == pytest.approx(
        a - b
    )


def test_too_small_a_validation_set_is_named(cells, made_up_records):
    made_up_records("mine", 1, seeds=1)
    words = "60 validation samples are too few to accept 99%, which takes 99"
    assert words in osr_bench.table(accept=0.99)
    assert words in cells(accept=0.99)[0]["threshold_caveat"]
    (cell, _) = cells(accept=0.99, decision="conformal")
    assert (cell["mean"], cell["reason"]) == (None, f"too few: {words}")
    assert "too few" not in osr_bench.table(accept=0.98, decision="conformal")


def test_an_earlier_record_of_a_method_that_was_calibrated_on_its_own_samples_is_named():
    earlier = osr_bench.table(ROOT / "results/strong/cifar10", method="gram,mls", accept=0.95)
    assert "The threshold of gram may" in earlier


def test_outputs_that_were_split_at_random_have_no_caveat_on_their_threshold(run):
    y = np.arange(300) % 4
    np.savez("out.npz", logits=np.eye(4)[y, :3] * 5 + np.random.RandomState(0).rand(300, 3), y=y)
    run("mls", "out.npz", backbone="given", unknown="3")
    assert "may accept too few" not in osr_bench.table()


def test_verify_recomputes_the_curves(made_up_records):
    made_up_records("mine", 1, seeds=1)
    (path,) = Path("results").rglob("*.json")
    content = json.loads(path.read_text())
    content["cells"]["near"]["curves"]["calibrated"]["macro_f1"][6] = 0.99
    path.write_text(records.Record.model_validate(content).to_json())
    (fault,) = osr_bench.verify()[path]
    assert fault.startswith("near, calibrated: macro_f1 at 0.9 is 0.99")
