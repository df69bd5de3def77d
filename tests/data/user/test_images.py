"""A user's images are read from class folders, archives and manifests."""

import shutil
import time
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from osr_bench import UsageError
from osr_bench.data import archives
from osr_bench.images import read_image


@pytest.fixture
def pets(class_folders):
    return class_folders("pets")


def test_held_out_classes_never_reach_training(open_user_data, picture, pets):
    data = open_user_data(pets)
    known = data.known(None)
    assert (known.classes, known.train.count, known.test.count) == (("cat", "dog"), 16, 4)
    foxes = {picture(2, index).tobytes() for index in range(10)}
    assert {x.tobytes() for x in data.unknown("fox", None).load().x} < foxes
    assert not foxes & {x.tobytes() for x in known.train.load().x}


def test_litter_names_and_archives_change_nothing(classes_and_digests, pets):
    clean = classes_and_digests(pets)
    (pets / "cat/0.png").rename(pets / "cat/größe 猫.PNG")
    (pets / "__MACOSX/cat").mkdir(parents=True)
    for name in (
        ".DS_Store",
        "cat/.DS_Store",
        "cat/._1.png",
        "__MACOSX/cat/1.png",
        "dog/Thumbs.db",
    ):
        (pets / name).write_bytes(b"\0\5")
    assert classes_and_digests(pets) == clean
    assert classes_and_digests(shutil.make_archive("packed", "zip", ".", "pets")) == clean


def test_decomposed_class_names_are_the_same_class(class_folders, classes_and_digests):
    class_folders("a", ("cat", "dog", unicodedata.normalize("NFD", "bär")))
    assert classes_and_digests("a", unknown=("bär",))[0] == ("cat", "dog")


@pytest.mark.parametrize(
    ("name", "change", "tolerance"),
    [
        ("a.png", lambda image: image.convert("RGBA"), 0),
        ("a.png", lambda image: image.quantize(256), 4),
        ("a.tif", lambda image: image.convert("CMYK"), 0),
        ("a.png", lambda image: image.convert("L"), 0),
        (
            "a.png",
            lambda image: Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257),
            0,
        ),
    ],
)
def test_every_mode_gives_the_same_pixels(picture, name, change, tolerance):
    image = picture(0, 0).convert("L").convert("RGB")
    change(image).save(name)
    np.testing.assert_allclose(np.asarray(read_image(Path(name), name), int), image, atol=tolerance)


def test_exif_rotation_is_applied_and_transparency_is_white(picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(0, 0).rotate(90).save("turned.png", exif=exif)
    assert read_image(Path("turned.png"), "").tobytes() == picture(0, 0).tobytes()
    Image.new("RGBA", (2, 2)).save("clear.png")
    assert np.asarray(read_image(Path("clear.png"), "")).min() == 255


def test_mixed_and_unbalanced_folders_run(inline_flags, picture, records, pets, cli):
    for index in range(30):
        image = picture(0, 100 + index, 20 + index).crop((0, 0, 20, 20 + index))
        image.convert(("L", "CMYK", "RGB")[index % 3]).save(pets / f"cat/{index}.JPG")
    done = cli("run", "--method", "aosr", "--dataset", pets, "--unknown", "FOX", *inline_flags)
    assert "pets, smoke preset" in done.stdout
    assert records()[0].spec.dataset.shape == (20, 20, 3)


def test_train_and_test_folders_are_kept_and_a_leak_is_caught(class_folders, open_user_data):
    class_folders("a/Train")
    class_folders("a/test", count=3, first=50)
    assert [part.count for part in open_user_data("a").parts.values()] == [20, 6, 3]
    shutil.copy("a/Train/dog/4.png", "a/test/dog/copy.png")
    with pytest.raises(UsageError, match=r"also training samples.*copy\.png.*4\.png"):
        open_user_data("a")


def test_a_toml_file_names_unknown_sets(class_folders, open_user_data, run, pets):
    class_folders("other", ("a", "b", "c", "emu"), first=20)
    Path("zoo.toml").write_text('known = "pets"\n[unknown]\nnear = ["fox"]\nfar = "other/emu"\n')
    assert set(run("softmax", "zoo.toml").unknown) == {"near", "far"}
    shutil.move("other/a", "other/emu/cat")
    with pytest.raises(UsageError, match="'cat' is both known and in the unknown set 'far'"):
        open_user_data("zoo.toml", ())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("pets/emu").mkdir(), "emu is empty"),
        (lambda: Path("pets/cat/x.jpg").write_text("<html>"), "x.jpg is not an image"),
        (
            lambda: Path("pets/cat/0.png").write_bytes(Path("pets/cat/0.png").read_bytes()[:100]),
            "0.png",
        ),
        (
            lambda: Image.new("RGB", (12, 12)).save("pets/stray.png"),
            "stray.png is in no class folder",
        ),
        (lambda: shutil.move("pets/fox", "pets/foxes"), "Did you mean 'foxes'"),
        (lambda: Image.new("1", (9000, 9000)).save("pets/cat/huge.png"), "huge.png has more than"),
    ],
)
def test_a_fault_names_its_file_and_cause(open_user_data, pets, spoil, message):
    open_user_data(pets)
    spoil()
    with pytest.raises(UsageError, match=message):
        open_user_data(pets)


def test_archives_that_escape_or_swell_are_refused_at_once(open_user_data, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 10**6)
    for name, size, cause in (
        ("../out.png", 1, "leads outside"),
        ("cat/1.png", 10**7, "unpacks to more"),
    ):
        with zipfile.ZipFile("bad.zip", "w", zipfile.ZIP_DEFLATED) as file:
            file.writestr(name, bytes(size))
        started = time.monotonic()
        with pytest.raises(UsageError, match=cause):
            open_user_data("bad.zip")
        assert time.monotonic() - started < 2


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("path,label\n", "pets/{0}/{1},{0}\n"),
        ("\ufeffMy pets\r\n\r\nFile Name;Class\r\n", "pets\\{0}\\{1}; {0}\r\n;\r\n"),
        ("LABEL\tnote\tPath\n", '{0}\t"a, b"\t./pets/{0}/{1}\n\n'),
        ("path,label\n", "C:\\Users\\me\\{2}\\pets\\{0}\\{1},{0}\n"),
    ],
)
def test_a_manifest_gives_what_its_folders_give(classes_and_digests, pets, header, line):
    rows = (line.format(p.parent.name, p.name, Path.cwd().name) for p in pets.glob("*/*"))
    Path("list.csv").write_text(header + "".join(rows), encoding="utf-8", newline="")
    assert classes_and_digests("list.csv") == classes_and_digests(pets)


def test_a_manifests_missing_image_is_named_with_its_line(open_user_data, pets):
    Path("list.csv").write_text("path,label\npets/cat/0.png,cat\npets/cat/no.png,cat\n")
    with pytest.raises(UsageError, match=r"line 3: there is no image 'pets/cat/no\.png'"):
        open_user_data("list.csv")
