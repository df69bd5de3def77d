"""A user's vectors are read from CSV and NumPy files."""

from pathlib import Path

import numpy as np
import pytest

from osr_bench import UsageError

NAMES = np.array(["cat", "dog", "fox"])[np.arange(150) % 3]
X = (6 * np.eye(3)[np.arange(150) % 3] + np.random.RandomState(0).normal(size=(150, 3))).round(2)
CLEAN_CSV = "a,b,c,label\n" + "".join(
    f"{a},{b},{c},{name}\n" for (a, b, c), name in zip(X, NAMES, strict=True)
)


def write_csv(text, encoding="utf-8"):
    Path("points.csv").write_text(text, encoding=encoding, newline="")
    return "points.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n\r\n").replace("a,b,c,label", "A,B,C,Label"),
        "Exported points\n\n" + CLEAN_CSV.replace(",", ";").replace(".", ","),
        CLEAN_CSV.replace(",", "\t"),
        "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN_CSV.splitlines())),
    ],
    ids=["clean", "windows", "decimal commas", "tabs", "pandas index"],
)
def test_csv_files_give_what_the_arrays_give(classes_and_digests, text):
    np.savez("points.npz", X=X, y=NAMES)
    assert classes_and_digests(write_csv(text)) == classes_and_digests("points.npz")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV + "1,high,3,cat\n", "line 152: 'high' in column 'b'"),
        (CLEAN_CSV + "1,inf,3,cat\n", "not a finite number"),
        (CLEAN_CSV + "1,2,3,\n", "line 152: the label is empty"),
        (CLEAN_CSV + "1,2,3,4,cat\n", "5 fields"),
        (CLEAN_CSV + '"1,234",2,3,cat\n', "decimals or thousands"),
        (CLEAN_CSV + "1,2,3,Cat\n", "differ only in case"),
        (CLEAN_CSV + "1,2,3,emu\n", "'emu' has 1 samples"),
        (CLEAN_CSV.partition("\n")[2], "no header row"),
        ("", "no header row"),
    ],
    ids=range(9),
)
def test_a_fault_names_its_cause(open_user_data, text, message):
    with pytest.raises(UsageError, match=message):
        open_user_data(write_csv(text))


def test_other_encodings_and_pickles_are_refused(open_user_data):
    with pytest.raises(UsageError, match="UTF-8"):
        open_user_data(write_csv(CLEAN_CSV, "utf-16"))
    np.savez("points.npz", x=X.astype(object), y=NAMES)
    with pytest.raises(UsageError, match="pickled"):
        open_user_data("points.npz")


def test_vectors_get_an_mlp_and_an_image_method_says_so_before_training(
    cached_networks, records, run
):
    with pytest.raises(UsageError, match="crosr works on images only"):
        run("softmax,crosr", write_csv(CLEAN_CSV), unknown="fox")
    assert not cached_networks()
    assert (run("softmax", "points.csv", unknown="fox").accuracy > 0.9).all()
    assert records()[0].spec.recipe.network == "mlp"
