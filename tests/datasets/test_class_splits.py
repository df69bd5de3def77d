"""The class-split protocols have the published classes, and their sources are decoded correctly."""

import io
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import osr_bench
from osr_bench.core import registry
from osr_bench.data.published import importer
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Samples
from osr_bench_datasets import cifar10, cifar100, class_splits, odin, svhn, tiny_imagenet

COLOUR_IMAGES = np.random.RandomState(0).randint(0, 256, (6, 32, 32, 3), np.uint8)


def import_parts(source, path="root"):
    source = replace(source, counts={}, digests={})
    assert importer.import_path(Path(path), [source], DataStore()).places
    return {name: part.load() for name, part in DataStore().get(source).items()}


def test_svhn_calls_zero_ten(write_file):
    savemat(
        file := io.BytesIO(),
        {"X": COLOUR_IMAGES.transpose(1, 2, 3, 0), "y": np.c_[[10, 1, 2, 9, 10, 5]]},
    )
    for part in ("train", "test"):
        write_file(f"root/{part}_32x32.mat", file.getvalue())
    test = import_parts(svhn.SVHN)["test"]
    np.testing.assert_array_equal(test.x, COLOUR_IMAGES)
    assert test.y.tolist() == [0, 1, 2, 9, 0, 5]


def test_tiny_imagenets_flat_validation_folder_gets_its_labels(write_file):
    def jpeg(name, grey):
        Image.new("L", (64, 64), grey).save(file := io.BytesIO(), "JPEG")
        write_file(f"loose/tiny-imagenet-200/{name}.JPEG", file.getvalue())

    for wnid, grey in (("n09", 200), ("n01", 100)):
        jpeg(f"train/{wnid}/images/{wnid}_0", grey)
    jpeg("val/images/val_0", 200)
    jpeg("val/images/val_1", 100)
    jpeg("test/images/test_0", 0)
    write_file(
        "loose/tiny-imagenet-200/val/val_annotations.txt",
        b"val_1.JPEG\tn01\t0\t0\t9\t9\nval_0.JPEG\tn09\t0\t0\t9\t9\n",
    )
    shutil.make_archive("root/tiny-imagenet-200", "zip", "loose")
    for samples in import_parts(tiny_imagenet.TINY_IMAGENET).values():
        assert samples.x.shape == (2, 64, 64, 3)
        assert (samples.x[:, 0, 0, 0] == 100 + 100 * samples.y).all()


def test_every_form_of_cifar100_gives_the_same_arrays(png, write_file):
    planes, y = COLOUR_IMAGES.transpose(0, 3, 1, 2).reshape(6, -1), np.uint8([2, 0, 1, 1, 0, 2])
    write_file(
        "a/cifar-100-python/test", pickle.dumps({b"data": planes, b"fine_labels": y.tolist()}, 4)
    )
    write_file("b/cifar-100-binary/test.bin", np.c_[y + 7, y, planes].tobytes())
    for index, label in enumerate(y):
        write_file(
            f"c/cifar100-test/{['apple', 'bear', 'cloud'][label]}/{9 - index}.png",
            png(COLOUR_IMAGES[index]),
        )
    assert len({import_parts(cifar100.CIFAR100, folder)["test"].digest() for folder in "abc"}) == 1


def test_the_frameless_variant_is_the_picture_inside_the_frame(png, write_file):
    for index, image in enumerate(COLOUR_IMAGES):
        write_file(f"root/Imagenet/test/{index}.png", png(np.pad(image, ((2, 2), (2, 2), (0, 0)))))
    import_parts(odin.SOURCES["imagenet-crop"])
    np.testing.assert_array_equal(
        cifar10.Cifar10().unknown("imagenet-crop-frameless", DataStore()).load().x, COLOUR_IMAGES
    )


def test_standardising_the_unstandardised_variant_gives_the_image_in_the_unit_range(
    png, write_file
):
    for index, image in enumerate(COLOUR_IMAGES):
        write_file(f"root/Imagenet/test/{index}.png", png(image))
    import_parts(odin.SOURCES["imagenet-crop"])
    standard, flawed = (
        cifar10.Cifar10().unknown(name, DataStore()).load().x / 255
        for name in ("imagenet-crop", "imagenet-crop-unstandardised")
    )
    np.testing.assert_allclose((flawed - cifar10.MEAN) / cifar10.STD, standard, atol=0.01)


def store_made_up_images(source, classes, per_class):
    """Put images in the store whose first pixel holds their class."""
    y = np.arange(classes * per_class) % classes

    def part(seed):
        x = (
            np.random.RandomState(seed).randint(0, 50, (len(y), 32, 32, 3))
            + 2 * y[:, None, None, None]
        )
        x[:, 0, 0, 0] = y
        return Samples(x.astype(np.uint8), y)

    DataStore().put(source, {"train": part(0), "test": part(1)}, "made up")


@pytest.mark.parametrize(
    ("name", "split", "known", "unknown"),
    [
        ("cifar10-split", 2, [1, 3, 4, 5, 7, 9], [0, 2, 6, 8]),
        ("cifar+10", 4, [0, 1, 8, 9], [2, 3, 21, 33, 43, 46, 63, 64, 88, 97]),
    ],
)
def test_a_split_has_the_published_classes(name, split, known, unknown):
    store_made_up_images(cifar10.CIFAR10, 10, 3)
    store_made_up_images(cifar100.CIFAR100, 100, 1)
    dataset = registry.datasets.load(name).cls()
    dataset.split = split
    train = dataset.known(DataStore()).train.load()
    assert (np.array(known)[train.y] == train.x[:, 0, 0, 0]).all()
    assert dataset.known(DataStore()).classes == tuple(cifar10.CLASSES[k] for k in known)
    assert (
        sorted(set(dataset.unknown(dataset.unknown_sets[0], DataStore()).load().x[:, 0, 0, 0]))
        == unknown
    )


def test_exactly_the_protocols_with_repeats_have_a_caveat():
    classes = [entry.cls for entry in registry.datasets.survey().values() if entry.cls.splits > 1]
    assert len(classes) == 6
    for cls in classes:
        distinct = {frozenset(known) for known in class_splits._lists()[cls.protocol]["known"]}
        assert len(distinct) == (4 if cls.caveat else 5)


def test_five_splits_share_a_row_and_their_repeat_is_flagged_in_every_output(
    cached_networks, cells, records, run, cli
):
    store_made_up_images(cifar10.CIFAR10, 10, 12)
    store_made_up_images(cifar100.CIFAR100, 100, 1)
    frame = run("softmax,mls", "cifar+10,cifar+50", set={"backbone.epochs": 1})
    assert (frame.seed == frame.split).all()
    assert [cell["n"] for cell in cells()] == [5] * 4
    assert len(cached_networks()) == 5
    flag = "Splits 1 and 2 have the same known classes"
    for format in ("rich", "markdown", "latex", "csv", "json"):
        assert flag in osr_bench.table(format=format)
        assert flag in cli("compare", "mls", "softmax", "--format", format).stdout
    assert "| Softmax" in osr_bench.table(metric="auroc", published=True)
    record = next(record for record in records() if record.spec.seed == 3)
    assert set(osr_bench.run(record=frame.path[frame.key == record.key].iloc[0]).key) == {
        record.key
    }
    assert flag in osr_bench.leaderboard("site").read_text()
