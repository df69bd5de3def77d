"""Tables with categories and gaps are read as people have them, and encoded from training rows."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from osr_bench import UsageError
from osr_bench.api.running import with_objects_stored
from osr_bench.data import archives
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest


def opened(reference, unknown=("fox",), **more):
    request = DataRequest(reference=str(reference), unknown_classes=unknown, **more)
    return OpenedDataset.open(request, DataStore())


def saved(text, name="t.csv"):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def written(name, write):
    write(name)
    return name


def with_repeated_header(table):
    return saved(table[:100].to_csv(index=False) + table[100:].to_csv(index=False))


FORMS = {
    "gzip": lambda t: written("t.csv.gz", lambda name: t.to_csv(name, index=False)),
    "zip": lambda t: written("t.csv.zip", lambda name: t.to_csv(name, index=False)),
    "parquet": lambda t: written("t.parquet", t.to_parquet),
    "json lines": lambda t: saved(t.to_json(orient="records", lines=True), "t.jsonl"),
    "data frame": with_objects_stored,
    "R": lambda t: saved(t.to_csv(na_rep="NA", quoting=2)),
    "German": lambda t: saved("Export\n\n" + t.to_csv(sep=";", decimal=",", index=False)),
    "dashes": lambda t: saved(t.astype({"size": object}).fillna({"size": "-"}).to_csv(index=False)),
    "upper case": lambda t: saved(t.assign(service=t.service.str.upper()).to_csv(index=False)),
    "spaces": lambda t: saved(t.to_csv(index=False).replace(",", " , ").replace("\n", "\r\n")),
    "blank rows": lambda t: saved(t.to_csv(index=False).replace("emu\n", "emu\n,,,,\n") + "\n"),
    "joined files": with_repeated_header,
    "shuffled": lambda t: saved(t.sample(frac=1, random_state=0).to_csv(index=False)),
    "one-hot": lambda t: saved(pd.get_dummies(t, columns=["label"]).to_csv(index=False)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_parts(form, connections, classes_and_digests):
    clean = classes_and_digests(saved(connections.to_csv(index=False), "clean.csv"))
    assert classes_and_digests(FORMS[form](connections)) == clean


def test_the_encoding_is_scikit_learns_on_the_training_rows_alone(connections):
    parts = np.where(np.arange(400) < 240, "train", np.where(np.arange(400) < 320, "val", "test"))
    table = connections.assign(split=parts).fillna({"protocol": "NA"})
    table.loc[240:, "size"] += 100  # Neither this shift nor these words may reach the encoding.
    table.loc[240:260, "service"] = "gopher"
    data = opened(saved(table.to_csv(index=False)))

    train = table[(table.split == "train") & (table.label != "fox")]
    test = table[(table.split == "test") & (table.label == "fox")]
    numbers, words = ["size", "time"], ["protocol", "service"]
    imputer = SimpleImputer(strategy="median").fit(train[numbers])
    scaler = StandardScaler().fit(imputer.transform(train[numbers]))
    expected = np.hstack(
        [
            scaler.transform(imputer.transform(test[numbers])),
            MissingIndicator().fit(train[numbers]).transform(test[numbers]),
            OneHotEncoder(handle_unknown="ignore")
            .fit(train[words])
            .transform(test[words])
            .toarray(),
        ]
    )
    found = data.encoded_rows(data.unknown("fox")).whole()
    assert found.shape == expected.shape == (20, 10)

    def in_order(x):  # The rows and the categories have other orders.
        x = x[np.lexsort(x[:, :2].T)]
        return np.hstack([x[:, :3], x[:, 3:][:, np.lexsort(x[:, 3:])]])

    np.testing.assert_allclose(in_order(found), in_order(expected), atol=1e-5)
    assert not {"gopher", "telnet"} & set(data.encoding.words)


def test_a_fold_does_not_know_the_categories_of_its_held_out_classes(connections):
    data = opened(saved(connections.to_csv(index=False)), (), holdout=True, folds=True, split=0)
    services = {"cat": "http", "dog": "smtp", "emu": "ftp", "fox": "telnet"}
    kept = {word for label, word in services.items() if label in data.known.classes}
    assert set(services.values()) & set(data.encoding.words) == kept and len(kept) == 3


def test_a_column_keeps_its_100_commonest_categories(connections):
    table = pd.concat([connections] * 5, ignore_index=True)
    table["time"] = np.random.RandomState(0).rand(2000)
    table["host"] = [f"h{n % 601}" if n % 7 else "gateway" for n in range(2000)]
    encoding = opened(saved(table.to_csv(index=False))).encoding
    assert sum(column == 2 for column, _ in encoding.flags) == 100 and "gateway" in encoding.words


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (lambda t: ["high" if n == 6 else n % 9 for n in t.index], "line 8: 'high' in column 'x'"),
        (lambda t: ["inf" if n == 6 else n % 9 for n in t.index], "line 8: 'inf' in column 'x'"),
        (lambda t: [f"{n % 5} kg" for n in t.index], "line 2: '0 kg' .* a quantity"),
        (lambda t: [f"2026-01-0{n % 9 + 1}" for n in t.index], "a quantity or a time"),
        (lambda t: [f"host{n}" for n in t.index], "'x' has other words in most rows"),
        (lambda t: t.label, "'x' repeats the label"),
    ],
    ids=["stray word", "infinity", "units", "dates", "ids", "label"],
)
def test_a_column_that_is_no_category_is_refused(cells, message, connections):
    with pytest.raises(UsageError, match=message):
        opened(saved(connections.assign(x=cells(connections)).to_csv(index=False)))


def test_a_cut_row_is_not_taken_for_missing_values(connections):
    text = connections[["label", "service", "size"]].to_csv(index=False)
    with pytest.raises(UsageError, match="line 402: it has 2 fields, but the header has 3"):
        opened(saved(text + "cat,ht"))


def test_tiny_numbers_keep_their_digits_and_labels_their_zeros(open_user_data):
    rows = (f"0.0000000000000000000{n + 100},0{n % 3}\n" for n in range(90))
    data = open_user_data(saved("amps,label\n" + "".join(rows)), unknown=("02",))
    assert data.known(None).classes == ("00", "01")
    assert data.notes["rescaled"][0][1] == pytest.approx(144e-22, rel=0.05, abs=0)


def test_a_category_called_file_does_not_make_its_row_a_header(connections):
    table = connections.replace({"service": {"smtp": "file"}})
    assert opened(saved(table.to_csv(index=False))).known.categories == ("protocol", "service")


def test_the_training_file_decides_which_columns_are_categories(connections):
    train, test = connections[:300].copy(), connections[300:].copy()
    train["port"], test["port"] = ["web", "mail", "80"] * 100, 80
    saved(train.to_csv(index=False), "train.csv"), saved(test.to_csv(index=False), "test.csv")
    data = opened(saved('train = "train.csv"\ntest = "test.csv"', "d.toml"))
    ports = data.encoding.word_indices(data.rows(data.known.test).whole())[:, -1]
    assert set(ports) == {data.encoding.words["80"]}


def test_a_file_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 10**5)
    Path("t.csv.gz").write_bytes(gzip.compress(b"a,label\n" + b"1,cat\n" * 10**5))
    with pytest.raises(UsageError, match="unpacks to more than"):
        opened("t.csv.gz")


def test_files_like_nsl_kdds_run_after_one_refusal(connections, cli, inline_flags, records):
    """They have no header, and each has classes that the other lacks."""
    table = connections.assign(difficulty=21).fillna({"protocol": "icmp", "size": 0})
    table.loc[[3, 7, 11], "label"] = "spy"
    table.loc[[302, 306], "label"] = "worm"
    train = table[:300].query("label != 'fox'")
    saved(train.to_csv(index=False, header=False), "KDDTrain+.txt")
    saved(table[300:].to_csv(index=False, header=False), "KDDTest+.txt")
    columns = "[columns]\nheader = false\nlabel = 5\nignore = [6]"
    saved(f'train = "KDDTrain+.txt"\ntest = "KDDTest+.txt"\n{columns}', "kdd.toml")
    command = "run", "--method", "mls", "--dataset", "kdd.toml", *inline_flags

    refusal = cli(*command, code=2).stderr
    assert "only in the test part: 'fox', 'worm'. Add `--unknown test-only`" in refusal
    assert "'spy'" in cli(*command, "--unknown", "worm", code=2).stderr
    assert "categories from the columns 2, 3" in cli(*command, "--unknown", "test-only").stderr
    (record,) = records()
    assert record.cells["test-only"].count == 27
    assert record.spec.dataset.classes == ("cat", "dog", "emu", "spy")
    assert "smtp" not in record.to_json()  # A record may be shared, and categories may be private.

    saved(table[300:].iloc[:, :4].to_csv(index=False, header=False), "bare.txt")
    outputs = [
        json.loads(cli("predict", "kdd/mls", name, "--format", "json").stdout)
        for name in ("KDDTest+.txt", "bare.txt")
    ]
    whole, bare = ([row["score"] for row in rows] for rows in outputs)
    assert whole == bare and len(whole) == 100


def test_a_trained_network_gets_no_encoding_that_it_has_never_seen(connections):
    with pytest.raises(UsageError, match="a trained network cannot know"):
        opened(saved(connections.to_csv(index=False)), as_is=True)
