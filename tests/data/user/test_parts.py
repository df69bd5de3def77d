"""The user's splits and groups decide which samples are trained on, validated on and tested."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from osr_bench import UsageError
from osr_bench.data.user import cached_collections, python_objects

ROW = np.arange(180)
PATIENT = ROW // 6
PART = np.array(["train", "train", "train", "val", "test"])[PATIENT // 3 % 5]
# The fraction in `a` tells which row a sample came from.
ROWS = pd.DataFrame({"a": (ROW + 0.5) / 256, "b": np.random.RandomState(0).normal(size=180)})
ROWS["label"] = np.array(["cat", "dog", "fox"])[PATIENT % 3]
KNOWN = (ROWS.label != "fox").to_numpy()
EXPECTED_ROWS = {
    name: set(ROW[KNOWN & (part == PART)])
    for name, part in (("train", "train"), ("validation", "val"), ("test", "test"))
}


def write_table(frame, name="rows.csv"):
    frame.to_csv(name, index=False)
    return name


def write_description(text):
    Path("rows.toml").write_text(text)
    return "rows.toml"


def rows_of(part):
    return (part.load().x[:, 0] * 256).astype(int)


@pytest.fixture(scope="module")
def parts_of(open_user_data):
    def parts_of(path, **options):
        known = open_user_data(path, **options).known(None)
        return {
            name: set(rows_of(part)) for name in EXPECTED_ROWS if (part := getattr(known, name))
        }

    return parts_of


def arrays_of(frame, prefix=""):
    return {f"{prefix}x": frame[["a", "b"]].to_numpy(), f"{prefix}y": frame.label.to_numpy(str)}


@pytest.fixture(scope="module")
def write_image_table(picture):
    """`write_image_table(**columns)` lists 180 images. Each has its row in its first pixel."""

    def write_image_table(**columns):
        Path("images").mkdir(exist_ok=True)
        for row in ROW:
            image = picture(PATIENT[row] % 3, row)
            image.putpixel((0, 0), (row, 0, 0))
            image.save(f"images/{row}.png")
        paths = [f"images/{row}.png" for row in ROW]
        return write_table(
            pd.DataFrame({"file_name": paths, "label": ROWS.label, **columns}), "list.csv"
        )

    return write_image_table


@pytest.mark.parametrize("name", ["split", "Set", "usage", "Unnamed: 0"])
def test_a_split_column_of_any_name_gives_three_parts(parts_of, name):
    assert parts_of(write_table(ROWS.assign(**{name: PART}))) == EXPECTED_ROWS


def test_arrays_and_descriptions_give_the_same_parts(parts_of):
    np.savez("column.npz", **arrays_of(ROWS), split=PART)
    named = [arrays_of(ROWS[part == PART], f"{part}_") for part in ("train", "val", "test")]
    np.savez("named.npz", **named[0], **named[1], **named[2])
    for part in ("train", "val", "test"):
        write_table(ROWS[part == PART], f"{part}.csv")
    description = write_description(
        'train = "train.csv"\nvalidation = "val.csv"\ntest = "test.csv"'
    )
    assert parts_of("column.npz") == parts_of("named.npz") == parts_of(description) == EXPECTED_ROWS
    write_table(ROWS.assign(split=PART)[PART != "test"], "train.csv")
    assert parts_of(write_description('train = "train.csv"\ntest = "test.csv"')) == EXPECTED_ROWS


def test_folders_and_library_data_sets_keep_their_validation_part(
    class_folders, classes_and_digests, open_user_data, monkeypatch
):
    from torchvision.datasets import ImageFolder

    for first, (name, count) in enumerate((("train", 6), ("val", 3), ("test", 2))):
        class_folders(f"pets/{name}", count=count, first=10 * first)
    known = open_user_data("pets").known(None)
    assert (known.train.count, known.validation.count, known.test.count) == (12, 6, 4)
    root = Path("cache").absolute()
    folders = {name: ImageFolder(f"pets/{name}") for name in ("train", "val", "test")}
    assert classes_and_digests(python_objects.store(folders, root)) == classes_and_digests("pets")

    monkeypatch.setenv("HF_DATASETS_CACHE", str(Path("hf").absolute()))
    pytest.importorskip("datasets")
    assert classes_and_digests("hf:./pets") == classes_and_digests("pets")


def test_of_two_parts_the_second_is_tested(parts_of):
    train, validation, test = EXPECTED_ROWS.values()
    frame = ROWS.assign(split=PART)
    assert parts_of(write_table(frame[PART != "test"])) == {"train": train, "test": validation}
    assert parts_of(write_table(frame[PART != "train"])) == {"train": validation, "test": test}


def test_the_threshold_of_given_outputs_comes_from_their_validation_part(records, run):
    random, data = np.random.RandomState(0), {}
    for name, count, lead in (("train", 600, 9), ("val", 200, 3), ("test", 200, 3)):
        data[f"{name}_labels"] = labels = np.arange(count) % 4
        data[f"{name}_logits"] = random.normal(size=(count, 4)) + lead * np.eye(4)[labels]
    run(
        "mls",
        data | {"unknown": {"far": {"logits": random.normal(size=(50, 4))}}},
        backbone="given",
    )
    expected = np.quantile(-data["val_logits"].max(1), 0.95, method="inverted_cdf")
    assert records()[0].threshold == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("source", ["train", "test"])
def test_a_validation_sample_that_is_a_copy_is_left_out(open_user_data, parts_of, source):
    frame = ROWS.assign(split=PART)
    copies = frame[KNOWN & (source == PART)][:5].assign(split="val")
    assert parts_of(write_table(pd.concat([frame, copies]))) == EXPECTED_ROWS
    assert "Left out 5 of the 29 validation samples" in " ".join(
        open_user_data("rows.csv").notes["doubts"]
    )


@pytest.mark.parametrize(
    "column",
    [
        {"is_valid": PART == "test"},
        {"IsTest": (PART == "test").astype(int)},
        {"is_training_image": np.where(PART == "test", "no", "yes")},
    ],
)
def test_a_flag_is_a_split(parts_of, column):
    assert parts_of(write_table(ROWS.assign(**column)))["test"] == EXPECTED_ROWS["test"]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"usage": np.where(PART == "test", "PublicTest", "Training")}, "in the column 'usage'"),
        ({"data_split": PATIENT % 2}, "in the column 'data_split' is not train"),
        ({"is_valid": PART != "test"}, "'is_valid' is true in most rows"),
        ({"is_val": PART == "val", "is_test": PART == "test"}, "both seem to say how to split"),
        ({"kfold": PATIENT % 5}, 'group = "kfold"'),
        ({"lesion_id": PATIENT + 1000}, 'group = "lesion_id"'),
        ({"subject": PATIENT}, 'group = "subject"'),
    ],
)
def test_a_column_that_may_say_how_to_split_is_refused_until_it_is_ignored(
    classes_and_digests, open_user_data, write_image_table, columns, cause
):
    clean = classes_and_digests(write_image_table())
    for path in (write_table(ROWS.assign(**columns)), write_image_table(**columns)):
        with pytest.raises(UsageError, match=cause):
            open_user_data(path)
    ignoring = f'known = "list.csv"\ncolumns.ignore = {json.dumps(list(columns))}'
    assert classes_and_digests(write_description(ignoring)) == clean


def test_groups_of_any_name_are_known_by_their_values(open_user_data, write_image_table):
    with pytest.raises(UsageError, match='group = "mouse"'):
        open_user_data(write_image_table(mouse=[f"M{patient}" for patient in PATIENT]))


def test_other_columns_are_reported_and_change_nothing(
    classes_and_digests, open_user_data, write_image_table
):
    clean = classes_and_digests(write_image_table())
    others = {"image_id": ROW, "species_id": PATIENT % 3, "age": PATIENT, "note": "test a train"}
    assert classes_and_digests(write_image_table(**others)) == clean
    assert (
        open_user_data("list.csv").notes["layout"].endswith("from image_id, species_id, age, note")
    )


@pytest.fixture(scope="module")
def write_grouped_data(write_image_table):
    def write_grouped_data(kind):
        if kind == "arrays":
            return python_objects.store(
                arrays_of(ROWS) | {"groups": PATIENT}, Path("cache").absolute()
            )
        if kind == "vectors":
            source = write_table(ROWS.assign(patient=PATIENT))
        else:
            source = write_image_table(patient=PATIENT)
        if kind == "json lines":
            Path("hub").mkdir()
            shutil.move("images", "hub")
            pd.read_csv(source).to_json("hub/metadata.jsonl", orient="records", lines=True)
            source = "hub"
        if kind == "hugging face":
            datasets = pytest.importorskip("datasets")
            dataset = datasets.Dataset.from_pandas(pd.read_csv(source))
            objects = {"known": dataset.cast_column("file_name", datasets.Image())}
            return python_objects.store(
                objects | {"columns": {"group": "patient"}}, Path("cache").absolute()
            )
        return write_description(f'known = "{source}"\ncolumns.group = "Patient"')

    return write_grouped_data


@pytest.mark.parametrize("kind", ["vectors", "arrays", "images", "json lines", "hugging face"])
def test_a_group_stays_in_one_part(write_grouped_data, open_user_data, kind):
    known, patients = open_user_data(write_grouped_data(kind)).known(None), []
    for part in (known.train, known.test):
        x = part.load().x
        patient_of_sample = PATIENT[rows_of(part) if x.ndim == 2 else x[:, 0, 0, 0]]
        assert np.array_equal(
            patient_of_sample[:, None] == patient_of_sample, part.groups()[:, None] == part.groups()
        )
        patients.append(set(patient_of_sample))
    assert (len(patients[0]), len(patients[1]), patients[0] & patients[1]) == (16, 4, set())


def test_groups_are_in_the_digest_but_their_spelling_and_the_order_of_rows_are_not(
    classes_and_digests,
):
    def digest(frame):
        write_table(frame)
        return classes_and_digests(
            write_description('known = "rows.csv"\ncolumns.group = "patient"')
        )[1]["train"]

    frame = ROWS.assign(split=PART, patient=PATIENT)
    renamed = frame.assign(patient=[f"P{99 - patient}" for patient in PATIENT])
    assert digest(frame) == digest(renamed.sample(frac=1, random_state=0))
    assert digest(frame) != digest(frame.assign(patient=ROW // 3))
    assert digest(frame.assign(patient="NA")) == digest(frame.assign(patient=ROW))


def test_a_copy_joins_two_groups(open_user_data):
    frame = ROWS.assign(split=PART, patient=PATIENT)
    write_table(pd.concat([frame, frame[:1].assign(patient=3)]))
    train = (
        open_user_data(write_description('known = "rows.csv"\ncolumns.group = "patient"'))
        .known(None)
        .train
    )
    assert np.bincount(train.groups()).max() == 13


def test_a_group_on_both_sides_of_the_users_split_is_refused_or_left_out_of_validation(
    open_user_data, parts_of
):
    description = 'known = "rows.csv"\ncolumns.group = "patient"\n'
    write_table(ROWS.assign(patient=PATIENT, split=np.where(ROW == 0, "test", PART)))
    with pytest.raises(UsageError, match="1 test samples share their 'patient' with training"):
        open_user_data(write_description(description))
    allowed = open_user_data(write_description(description + "allow_duplicates = true"))
    assert "share their 'patient'" in " ".join(allowed.notes["doubts"])
    write_table(ROWS.assign(patient=PATIENT, split=np.where(ROW == 0, "val", PART)))
    assert parts_of(write_description(description))["validation"] == EXPECTED_ROWS["validation"]


def test_beside_the_users_split_an_unnamed_id_is_a_group_or_a_warning(
    open_user_data, write_image_table
):
    train = open_user_data(write_image_table(split=PART, lesion_id=ROW // 2)).known(None).train
    assert set(np.bincount(train.groups())) == {2}
    data = open_user_data(write_image_table(split=PART, camera_id=ROW % 4))
    assert "share their 'camera_id'" in data.notes["doubts"][0]


def test_a_group_column_must_exist(class_folders, open_user_data):
    class_folders("pets")
    write_table(ROWS)
    for source, cause in (("pets", "has no columns"), ("rows.csv", "no column 'patient'")):
        with pytest.raises(UsageError, match=cause):
            open_user_data(write_description(f'known = "{source}"\ncolumns.group = "patient"'))


def test_an_object_that_another_release_cached_is_not_read(
    class_folders, open_user_data, monkeypatch
):
    from torchvision.datasets import ImageFolder

    path = python_objects.store(
        {"known": ImageFolder(class_folders("pets"))}, Path("cache").absolute()
    )
    monkeypatch.setattr(cached_collections, "DATA_VERSION", cached_collections.DATA_VERSION + 1)
    with pytest.raises(UsageError, match="Pass it from Python again"):
        open_user_data(path)
