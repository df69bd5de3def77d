"""`data import` reads made-up files in the publishers' layouts."""

import gzip
import os
import pickle
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import osr_bench
from osr_bench.data.published import catalogue
from osr_bench.data.published.store import DataStore
from osr_bench_datasets import cifar10, mnist, odin

RANDOM = np.random.RandomState(0)
GREY_IMAGES, COLOUR_IMAGES = (
    RANDOM.randint(0, 256, (6, *shape), np.uint8) for shape in ((28, 28, 1), (32, 32, 3))
)
LABELS = np.arange(6, dtype=np.uint8)
SMALL_SOURCES = {
    "mnist": replace(mnist.MNIST, counts={"train": 6}, digests={}),
    "omniglot": replace(mnist.OMNIGLOT, counts={"images": 1}, digests={}),
    "cifar10": replace(cifar10.CIFAR10, counts={"train": 30}, digests={}),
    "imagenet-crop": replace(odin.SOURCES["imagenet-crop"], counts={"images": 6}, digests={}),
}


@pytest.fixture(autouse=True)
def small_sources(monkeypatch):
    monkeypatch.setattr(catalogue, "all_sources", lambda: list(SMALL_SOURCES.values()))


@pytest.fixture(scope="module")
def write_mnist(write_file):
    def write_mnist(folder, zipped):
        for part in ("train", "t10k"):
            for name, content in (
                ("images-idx3", bytes(16) + GREY_IMAGES.tobytes()),
                ("labels-idx1", bytes(8) + LABELS.tobytes()),
            ):
                path = f"{folder}/{part}-{name}-ubyte"
                if zipped:
                    write_file(f"{path}.gz", gzip.compress(content))
                else:
                    write_file(path, content)

    return write_mnist


def stored_part(name, part):
    return DataStore().get(SMALL_SOURCES[name])[part].load()


@pytest.mark.parametrize(("folder", "zipped"), [("root/MNIST/raw", False), ("root", True)])
def test_mnist(write_mnist, folder, zipped):
    write_mnist(folder, zipped)
    assert list(osr_bench.import_data("root")) == ["mnist"]
    np.testing.assert_array_equal(stored_part("mnist", "test").x, GREY_IMAGES)
    np.testing.assert_array_equal(stored_part("mnist", "test").y, LABELS)


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize("kind", ["python", "binary"])
def test_cifar10(write_file, kind, archived):
    planes = COLOUR_IMAGES.transpose(0, 3, 1, 2).reshape(6, -1)
    content = pickle.dumps({b"data": planes, b"labels": LABELS.tolist()}, 4)
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        if kind == "binary":
            name, content = f"{name}.bin", np.c_[LABELS, planes].tobytes()
        write_file(f"loose/cifar-10-batches/{name}", content)
    if archived:
        shutil.make_archive(f"packed/cifar-10-{kind} (1)", "gztar", "loose")
    osr_bench.import_data("packed" if archived else "loose")
    np.testing.assert_array_equal(stored_part("cifar10", "test").x, COLOUR_IMAGES)


def test_a_pickle_that_names_a_function_is_not_run(write_file):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        write_file(f"root/{name}", pickle.dumps(Trap()))
    with pytest.raises(osr_bench.UsageError, match="no place in a CIFAR batch"):
        osr_bench.import_data("root")
    assert not Path("ran").exists()


def test_omniglot_is_inverted_and_crops_are_resized(png, write_file):
    write_file(
        "a/images_evaluation/Latin/character01/1.png", png(np.full((105, 105), 255, np.uint8))
    )
    shutil.make_archive("root/images_evaluation", "zip", "a")
    for index in range(6):
        write_file(f"root/Imagenet/test/{index}.png", png(np.full((36, 36, 3), index, np.uint8)))
    assert set(osr_bench.import_data("root")) == {"omniglot", "imagenet-crop"}
    np.testing.assert_array_equal(stored_part("omniglot", "images").x, np.zeros((1, 28, 28, 1)))
    part = cifar10.Cifar10().unknown("imagenet-crop", DataStore())
    assert (part.load().x.shape, part.preprocessing) == ((6, 32, 32, 3), "bicubic resize to 32")


def test_other_data_under_mnists_file_names_is_refused(write_mnist, monkeypatch, cli):
    monkeypatch.setitem(SMALL_SOURCES, "mnist", replace(mnist.MNIST, counts={}))
    write_mnist("fashion", True)
    assert "holds other data" in cli("data", "import", "fashion", code=2).stderr


def test_an_incomplete_copy_or_a_cut_archive_says_so(write_mnist, cli):
    write_mnist("root", True)
    shutil.make_archive("mnist", "gztar", "root")
    os.truncate("mnist.tar.gz", 3000)
    assert "Cannot read the archive" in cli("data", "import", "mnist.tar.gz", code=2).stderr
    Path("root/t10k-labels-idx1-ubyte.gz").unlink()
    assert "t10k-labels-idx1-ubyte' is missing" in cli("data", "import", "root", code=2).stderr
    with tarfile.open("empty.tar", "w"):
        pass
    assert "Found none" in cli("data", "import", "empty.tar", code=2).stderr


def test_list_and_verify_show_state_licence_and_damage(write_mnist, cli):
    write_mnist("root", True)
    cli("data", "import", "root")
    line = next(
        line for line in cli("data", "verify").stdout.splitlines() if line.startswith("mnist")
    )
    assert all(word in line for word in ("ready", "kB", "root", "CC BY-SA"))
    assert "missing" in cli("data", "list").stdout
    path = next(Path("store/mnist").glob("*.npy"))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert f"{path.name} is damaged" in cli("data", "verify", code=1).stderr


def test_generated_sets_keep_the_digits_and_never_change(write_mnist):
    write_mnist("root", False)
    osr_bench.import_data("root")
    first, again = (mnist.Mnist().unknown("mnist-noise", DataStore()).load().x for _ in range(2))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[GREY_IMAGES > 0], GREY_IMAGES[GREY_IMAGES > 0])
    assert first[GREY_IMAGES == 0].std() > 40
