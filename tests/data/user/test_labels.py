"""Labels that name no class, or several, never become known classes."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from osr_bench import UsageError
from osr_bench.data.user import python_objects

X = np.random.RandomState(0).normal(size=(120, 2))


def write_table(*classes):
    labels = np.resize(np.array([*classes, "fox"], object), 120)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": labels}).to_csv("rows.csv", index=False)
    return "rows.csv"


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        *((mark, "missing label") for mark in ("NA", "NaN", "#N/A", "None", "?", "-", "unlabeled")),
        *((mark, "unknown samples") for mark in ("OOD", "<unk>", "out-of-scope", "-2", "255")),
        *((mark, "several labels") for mark in ("0 1", "0,1", "1|5", "[0, 1]", "['a', 'b']")),
    ],
)
def test_a_label_that_is_no_class_is_refused_until_it_is_held_out_or_listed(
    classes_and_digests, open_user_data, label, cause
):
    with pytest.raises(UsageError, match=f"rows.csv, line 4: the label .* {cause}"):
        open_user_data(write_table("0", "1", label))
    assert classes_and_digests("rows.csv", unknown=(label,))[0] == ("0", "1", "fox")
    Path("rows.toml").write_text(f'known = "rows.csv"\nclasses = [0, 1, "{label}"]')
    assert label in classes_and_digests("rows.toml")[0]


@pytest.mark.parametrize(
    "classes",
    [
        ("+", "-"),
        ("-2", "0", "2"),
        ("none", "other"),
        ("97", "98", "99"),
        ("sea lion", "lion", "tench, Tinca tinca"),
        ("(0, 10]", "[10, 20]", "A+", "A"),
    ],
)
def test_ordinary_names_stay_classes(classes_and_digests, classes):
    assert set(classes_and_digests(write_table(*classes))[0]) == set(classes)


def test_the_names_of_folders_were_chosen_as_classes(
    class_folders, classes_and_digests, open_user_data
):
    classes = "None", "juice", "orange", "orange juice"
    assert classes_and_digests(class_folders("things", (*classes, "fox")))[0] == classes
    with pytest.raises(UsageError, match="'nan' usually marks a missing label"):
        open_user_data(class_folders("things", ("nan",), first=50))


def test_arrays_follow_the_same_rules(open_user_data, records, run):
    y = np.arange(120) % 4
    np.savez("rows.npz", x=X, y=np.where(y == 2, np.nan, y))
    with pytest.raises(UsageError, match=r"x\[2\]: the label 'nan' usually marks a missing"):
        open_user_data("rows.npz", ("3",))
    with pytest.raises(UsageError, match="masked entries"):
        run("mls", {"x": X, "y": np.ma.masked_equal(y, 2)}, unknown=3)
    run("mls", {"x": X, "y": y - 1, "classes": [-1, 0, 1]}, unknown=2)
    assert records()[0].spec.dataset.classes == ("-1", "0", "1")


@pytest.mark.parametrize("column", ["label", "patient", "note", "a"])
def test_one_long_cell_takes_little_memory(open_user_data, column):
    frame = pd.DataFrame({"a": np.arange(3000) / 7, "label": np.resize(["x", "y", "fox"], 3000)})
    frame = frame.assign(patient=np.arange(3000) // 5, note="").astype(object)
    frame.loc[0, column] = "z" * 50_000
    frame.to_csv("rows.csv", index=False)
    Path("rows.toml").write_text(
        'known = "rows.csv"\n[columns]\ngroup = "patient"\nignore = "note"'
    )
    import scipy.sparse.csgraph  # noqa: F401  # The import is not to be counted.

    tracemalloc.start()
    try:
        if column in ("patient", "note"):
            open_user_data("rows.toml")
        else:
            with pytest.raises(UsageError, match=r"line 2: .{,300}$"):
                open_user_data("rows.toml")
        with pytest.raises(UsageError, match="50,000 characters"):
            python_objects.store({"x": X, "y": ["z" * 50_000, *["a"] * 2999]}, Path("cache"))
        assert tracemalloc.get_traced_memory()[1] < 100e6  # An array of such cells takes 150 MB.
    finally:
        tracemalloc.stop()
