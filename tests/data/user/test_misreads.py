"""Ordinary files that are easy to misread must not give a wrong figure in silence."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import osr_bench
from osr_bench import UsageError

Y = np.arange(120) // 40
NAMES = np.array(["cat", "dog", "fox"])[Y]
NOISE = np.random.RandomState(0).normal(size=(120, 2))


def write_table(header=True, **columns):
    lines = [",".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
    if header:
        lines.insert(0, ",".join(columns))
    Path("rows.csv").write_text("\n".join(lines))
    return "rows.csv"


def write_description(columns):
    Path("rows.toml").write_text(f'known = "rows.csv"\n[columns]\n{columns}')
    return "rows.toml"


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("patient_id", Y * 10 + np.arange(120) % 7, "is an id"),
        ("ImageId", np.arange(120) * 3, "is an id"),
        ("sample", 5000 + np.arange(120) * 7, "numbers the rows"),
        ("n", np.random.RandomState(0).permutation(120), "numbers the rows"),
        ("target", Y, "is a second label"),
        ("label_encoded", Y, "is a second label"),
        ("species", (Y + 1) % 3 + 1, "numbers the classes"),
        ("y", np.where(np.arange(120) % 10, Y, 0), "may be a second label"),
    ],
)
def test_an_id_or_a_second_label_is_no_feature(
    classes_and_digests, open_user_data, name, values, cause
):
    clean = classes_and_digests(write_table(a=NOISE[:, 0], b=NOISE[:, 1], label=NAMES))
    write_table(a=NOISE[:, 0], **{name: values}, b=NOISE[:, 1], label=NAMES)
    with pytest.raises(UsageError, match=f"'{name.lower()}' {cause}"):
        open_user_data("rows.csv")
    assert classes_and_digests(write_description(f'ignore = "{name}"')) == clean
    assert open_user_data(write_description(f'features = ["{name}", "a"]')).known(None).shape == (
        2,
    )


def test_a_run_first_says_what_it_read_and_its_record_keeps_the_doubts(inline_flags, records, cli):
    write_table(id=range(120), x=NOISE[:, 0], y=NOISE[:, 1], legs=4 * (Y > 0), Class=NAMES)
    done = cli("run", "--method", "mls", "--dataset", "rows.csv", "--unknown", "fox", *inline_flags)
    assert done.stderr.splitlines()[:6] == [
        "Read rows: features from the columns x, y, legs, labels from class, nothing from id.",
        "  2 known classes: cat, dog",
        "  52 training, 12 validation and 16 test samples",
        "  the validation samples are held out of the training part",
        "  vectors of 3",
        "  unknown: 8 in fox",
    ]
    assert "'legs' never varies within a class" in records()[0].warnings[0]


@pytest.mark.parametrize("first", ["Y", "A"])
@pytest.mark.parametrize("values", [NOISE.round(3), np.tile([1, 2], (120, 1)) + NOISE // 1 % 5])
def test_a_row_of_data_is_no_header(classes_and_digests, open_user_data, first, values):
    letters = np.array([first, "C", "Y" if first == "A" else "A"])[np.arange(120) % 3]
    clean = classes_and_digests(
        write_table(label=letters, a=values[:, 0], b=values[:, 1]), unknown=("C",)
    )
    write_table(False, label=letters, a=values[:, 0], b=values[:, 1])
    with pytest.raises(UsageError, match="no header row"):
        open_user_data("rows.csv", ("C",))
    assert (
        classes_and_digests(write_description("header = false\nlabel = 1"), unknown=("C",)) == clean
    )


def test_numbers_can_name_columns(classes_and_digests):
    clean = classes_and_digests(write_table(a=NOISE[:, 0], b=NOISE[:, 1], y=NAMES))
    assert (
        classes_and_digests(write_table(**{"0": NOISE[:, 0], "1": NOISE[:, 1]}, y=NAMES)) == clean
    )


def test_minus_one_is_a_class_only_beside_plus_one_or_when_it_is_listed(
    classes_and_digests, open_user_data
):
    np.savez("rows.npz", x=NOISE, y=np.arange(120) % 4 - 1)
    with pytest.raises(UsageError, match="the label '-1'"):
        open_user_data("rows.npz", ("2",))
    assert classes_and_digests("rows.npz", unknown=("-1",))[0] == ("0", "1", "2")
    assert classes_and_digests("rows.npz", unknown=("0", "2"))[0] == ("-1", "1")
    Path("rows.toml").write_text('known = "rows.npz"\nclasses = [-1, 0, 1]')
    assert classes_and_digests("rows.toml", unknown=("2",))[0] == ("-1", "0", "1")


@pytest.mark.parametrize(("unit", "offset"), [(1e-14, 0), (1, 1e9)])
def test_features_beyond_single_precision_are_learnt_and_predicted(run, unit, offset):
    x = (NOISE + 8 * np.eye(3)[Y, :2]) * unit + offset
    frame = run("softmax", write_table(a=x[:, 0], b=x[:, 1], label=NAMES), unknown="fox")
    assert (frame.accuracy == 1).all()
    model = osr_bench.load_model("rows/softmax", device="cpu")
    assert (model.predict(x[:80]).nearest == NAMES[:80]).all()


@pytest.fixture(scope="module")
def write_16_bit_folders(picture):
    def write_16_bit_folders(low, span):
        for label, name in enumerate(("cat", "dog", "fox")):
            Path("deep", name).mkdir(parents=True)
            for index in range(10):
                levels = np.asarray(picture(label, index).convert("L")) / 255
                Image.fromarray((low + span * levels).astype(np.uint16)).save(
                    f"deep/{name}/{index}.png"
                )

    return write_16_bit_folders


@pytest.mark.parametrize(("low", "span"), [(0, 255), (0, 4095), (29_000, 600)])
def test_deep_images_get_the_range_of_the_training_images(
    write_16_bit_folders, open_user_data, picture, run, low, span
):
    write_16_bit_folders(low, span)
    x = open_user_data("deep").known(None).train.load().x
    assert (x.min(), x.max()) == (0, 255)
    run("softmax", "deep", unknown="fox")
    model = osr_bench.load_model("deep/softmax", device="cpu")
    assert (model.predict("deep/dog").nearest == "dog").all()
    Path("deep.toml").write_text(f'known = "deep"\npixel_range = [{low}, {low + span}]')
    plain = {picture(2, index).convert("L").tobytes() for index in range(10)}
    if span > 255 * 4:
        assert {
            image.tobytes() for image in open_user_data("deep.toml").unknown("fox", None).load().x
        } < plain


def test_deep_colour_that_would_turn_black_is_refused(class_folders, open_user_data):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    for file in class_folders("pets").glob("*/*"):
        rows = np.asarray(Image.open(file)).astype(">u2").reshape(12, -1)
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 12, 12, 16, 2, 0, 0, 0))
        body = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
        file.write_bytes(b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b""))
    with pytest.raises(UsageError, match="16 bits in each of several channels"):
        open_user_data("pets")


@pytest.mark.parametrize("known", ["pets/train", "pets"])
def test_known_images_in_an_unknown_set_are_refused(class_folders, open_user_data, known):
    class_folders("pets/train", ("cat", "dog"))
    class_folders("pets/test", ("cat", "dog"), 3, 50)
    class_folders("far", ("x",), first=90)
    copied = "pets/test/cat/50.png" if known == "pets" else "pets/train/cat/0.png"
    Image.open(copied).save("far/x/copy.bmp")
    Path("set.toml").write_text(f'known = "{known}"\n[unknown]\nfar = "far"')
    with pytest.raises(
        UsageError, match=r"1 of the 11 samples of the unknown set 'far'.*copy\.bmp"
    ):
        open_user_data("set.toml", ())


def test_all_unreadable_images_are_named_and_can_be_skipped(
    class_folders, classes_and_digests, inline_flags, picture, records, cli
):
    clean = classes_and_digests(class_folders("pets"))
    for name in ("cat", "dog", "fox"):
        picture(7, 7, 64).save(path := Path(f"pets/{name}/cut.jpg"))
        path.write_bytes(path.read_bytes()[:-60])
    words = "run", "--method", "mls", "--dataset", "pets", "--unknown", "fox", *inline_flags
    assert cli(*words, code=2).stderr.count("cut.jpg") == 3
    cli(*words, "--skip-unreadable")
    (record,) = records()
    assert record.spec.dataset.train == clean[1]["train"]
    assert record.warnings[0] == (
        "Skipped 3 unreadable images: pets/cat/cut.jpg, pets/dog/cut.jpg, pets/fox/cut.jpg."
    )


def test_an_unknown_sets_own_numbers_do_not_clash_and_it_leaves_the_split_alone(open_user_data):
    np.savez("known.npz", features=NOISE, labels=Y)
    np.savez("other.npz", features=NOISE[:40] - 5, labels=np.arange(40) % 10)
    Path("set.toml").write_text('known = "known.npz"\n[unknown]\nother = "other.npz"\nlast = [2]')
    data = open_user_data("set.toml", ())
    assert data.unknown("other", None).count == 40
    assert data.parts["train"].digest == open_user_data("known.npz", ("2",)).parts["train"].digest


def test_a_name_is_a_set_of_one_data_set_and_a_class_of_another(records, run):
    write_table(a=NOISE[:, 0], b=NOISE[:, 1], label=np.array(["cat", "dog", "noise"])[Y])
    frame = run("mls", "digits,rows.csv", unknown="noise")
    assert set(zip(frame.dataset, frame.unknown, strict=True)) == {
        ("digits", "noise"),
        ("rows", "noise"),
    }
    assert ("cat", "dog") in [record.spec.dataset.classes for record in records()]


def test_a_class_with_a_comma_can_be_held_out(class_folders, cli):
    def known(unknown, code=0):
        words = "run", "--method", "mls", "--dataset", "data", "--unknown", unknown, "--dry-run"
        return cli(*words, code=code).stderr

    class_folders("data", ("a,b", "c", "d", "e"))
    assert "classes: c, d, e\n" in known("a,b")
    assert "classes: c, d\n" in known("e, a,b")
    shutil.move("data/d", "data/a")
    shutil.move("data/e", "data/b")
    assert "its parts are classes too" in known("a,b", 2)
    assert "classes: a, b, c\n" in known('"a,b"')
    assert "classes: a,b, c\n" in known('"a","b"')
