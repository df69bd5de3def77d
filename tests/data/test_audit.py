"""The audit finds copies, and unknown sets that a trivial detector can tell apart."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageOps
from sklearn.metrics import roc_auc_score

import osr_bench
from osr_bench.data.audit import findings
from osr_bench.evaluation.ranking import auroc


def test_a_detectors_auroc_equals_scikit_learns_in_either_direction():
    random = np.random.RandomState(0)
    test, dark, light = (
        random.randint(low, low + 200, (80, 6, 6, 1), np.uint8) for low in (20, 10, 30)
    )
    unknown = {"dark": dark, "light": light}
    by_check = {(f.set, f.check): f for f in findings(test[:1], test, unknown, auroc)}
    for name, x, sign in (("dark", dark, -1), ("light", light, 1)):
        expected = roc_auc_score(np.arange(160) >= 80, sign * np.r_[test, x].mean((1, 2, 3)))
        assert by_check[name, "brightness"].value == pytest.approx(expected)
        assert by_check[name, "brightness"].detail == f"{name}er"
    assert by_check["known test", "copies of train"].value == 1


def test_a_frame_and_a_copy_are_warned_of_and_a_fair_set_is_not(class_folders, picture, cli):
    class_folders("pets/train", ("cat", "dog"))
    class_folders("pets/test", ("cat", "dog"), 30, 100)
    for folder in ("framed", "fair"):
        Path(folder).mkdir()
    for index in range(60):
        picture(index % 2, 200 + index).save(f"fair/{index}.png")
        ImageOps.expand(picture(index % 2, 300 + index, 10), 1).save(f"framed/{index}.png")
    shutil.copy("pets/test/cat/100.png", "framed/copy.png")
    Path("zoo.toml").write_text('known = "pets"\n[unknown]\nfair = "fair"\nframed = "framed"\n')
    warnings = cli("audit", "--dataset", "zoo.toml").stderr
    assert "framed gives itself away by its border (darker)" in warnings
    assert "known test set holds 1 of the samples of framed" in warnings
    assert "warning: fair" not in warnings


def test_vectors_are_checked_for_copies_alone():
    assert set(osr_bench.audit("moons").check) == {"repeats", "copies of train", "copies of test"}
