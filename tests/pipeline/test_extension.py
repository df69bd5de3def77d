"""A finished run is extended when its unknown sets are added, renamed, changed or removed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import osr_bench


def test_a_missing_set_leaves_a_reason_and_is_filled_in_alone(
    cells, late_dataset_code, method_file, run, capsys
):
    Path("late.py").write_text(late_dataset_code)
    counting = method_file(
        """
        def fit(self, train, validation):
            print("fit", file=open("calls", "a"))
        def predict(self, inputs):
            print(len(inputs.logits), file=open("calls", "a"))
            return Prediction(inputs.logits.argmax(1), -inputs.logits.max(1))
        """
    )
    run(counting, "late.py")
    assert "The column late stays empty" in capsys.readouterr().err
    early, late = cells()
    assert (late["mean"], late["reason"]) == (None, "no data: in the post")
    Path("arrived").touch()
    Path("calls").unlink()
    run(counting, "late.py")
    # The method scores the validation set, then the new unknown set.
    assert Path("calls").read_text().split() == ["40", "200"]
    assert cells()[0] == early
    assert np.isfinite(cells()[1]["mean"])


@pytest.mark.parametrize("cache_is_kept", [True, False])
def test_an_extended_record_equals_one_made_at_once(described_dataset, records, run, cache_is_kept):
    run("openmax", described_dataset(near=2))
    if not cache_is_kept:
        shutil.rmtree("cache")
    run("openmax", described_dataset(near=2, far=9), unknown="far")
    run("openmax", "own.toml", results="at-once")
    ((extended,), (at_once,)) = records(), records("at-once")
    assert (extended.cells, extended.predictions) == (at_once.cells, at_once.predictions)
    assert sorted(path.suffix for path in Path("results/local/own").iterdir()) == [".json", ".npz"]
    assert not any(osr_bench.verify().values())


def test_a_renamed_unknown_set_has_one_column_for_every_method(
    cells, described_dataset, records, run
):
    run("softmax,mls", described_dataset(old=2, far=9))
    before = [cell["mean"] for cell in cells()]
    run("softmax", described_dataset(new=2, far=9))
    assert [cell["unknown"] for cell in cells()] == ["new", "far"] * 2
    assert [cell["mean"] for cell in cells()] == before
    assert {r.spec.method: r.columns for r in records()}["softmax"] == ("new", "far")
    assert not any(osr_bench.verify().values())


def test_a_set_that_is_gone_keeps_its_result(cells, described_dataset, run):
    run(dataset=described_dataset(gone=2, far=9))
    run(dataset=described_dataset(far=9), force=True)
    assert {cell["unknown"]: cell["n"] for cell in cells()} == {"gone": 1, "far": 1}


def test_changed_content_replaces_its_column(cells, described_dataset, run):
    run(dataset=described_dataset(near=2))
    (before,) = cells()
    run(dataset=described_dataset(near=9))
    (after,) = cells()
    assert (after["unknown"], after["n"]) == ("near", 1)
    assert after["mean"] != before["mean"]


@pytest.mark.parametrize("first", ["noise", "noise,other-digits"])
def test_run_and_table_have_the_data_sets_order_of_columns(cells, inline_flags, cli, first):
    words = ("run", "--dataset", "digits", "--format", "json", *inline_flags)
    cli(*words, "--method", "mls", "--unknown", first)
    shown = json.loads(cli(*words, "--method", "mls,softmax").stdout)
    assert shown == cells()
    assert [cell["unknown"] for cell in shown] == ["other-digits", "noise"] * 2
