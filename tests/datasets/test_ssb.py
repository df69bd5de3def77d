"""The Semantic Shift Benchmark runs on made-up images in each data set's layout."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import osr_bench
from osr_bench import UsageError
from osr_bench.core import registry
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Part
from osr_bench_datasets import ssb

CUB_LISTS = Path(os.environ.get("OSR_BENCH_TEST_DATA", "none"), "cub-lists")


def write_image(path, label, split):
    """Write an image whose red is its class, whose green is its split and whose blue varies."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    blue = int(Path(path).stem) % 256
    green = 200 if split == "test" else 0
    Image.new("RGB", (6, 4), (label, green, blue)).save(path, "PNG")


def image_list(count):
    pairs = [(label, split) for label in range(count) for split in ("train", "train", "test")]
    return [(number, *pair) for number, pair in enumerate(pairs[::-1], 1)]


def write_cub():
    root, listed = Path("data/CUB_200_2011"), image_list(200)
    for number, label, split in listed:
        write_image(root / f"images/{label + 1:03}.Bird/{number}.jpg", label, split)
    for name, lines in {
        "images": (f"{number} {y + 1:03}.Bird/{number}.jpg" for number, y, _ in listed),
        "image_class_labels": (f"{number} {y + 1}" for number, y, _ in listed),
        "train_test_split": (f"{number} {int(split == 'train')}" for number, _, split in listed),
        "classes": (f"{y + 1} {y + 1:03}.Bird" for y in range(200)),
    }.items():
        (root / f"{name}.txt").write_text("\n".join(lines))


def write_aircraft():
    root = Path("data/fgvc-aircraft-2013b/data")
    for number, label, split in image_list(100):
        write_image(root / f"images/{number:07}.jpg", label, split)
        with (root / f"images_variant_{split.replace('train', 'trainval')}.txt").open("a") as file:
            print(f"{number:07} Model {label:03}", file=file)


def write_kaggle_cars():
    for number, label, split in image_list(196):
        name = ssb._facts()["car_names"][label]
        write_image(f"data/car_data/car_data/{split}/{name}/{number}.jpg", label, split)


def write_torchvision_cars():
    Path("data/stanford_cars/devkit").mkdir(parents=True)
    for name, file in (
        ("train", "devkit/cars_train_annos"),
        ("test", "cars_test_annos_withlabels"),
    ):
        rows = [(y + 1, f"{number}.jpg") for number, y, split in image_list(196) if split == name]
        for label, image in rows:
            write_image(f"data/stanford_cars/cars_{name}/{image}", label - 1, name)
        table = np.array(rows, [("class", "O"), ("fname", "O")])
        savemat(f"data/stanford_cars/{file}.mat", {"annotations": table})


@pytest.mark.parametrize(
    ("write", "name", "first", "counts"),
    [
        (write_cub, "cub", [150, 70, 34], (100, 32, 68)),
        (write_aircraft, "aircraft", [0, 1, 2], (50, 20, 30)),
        (write_kaggle_cars, "cars", [1, 11, 25], (98, 76, 22)),
        (write_torchvision_cars, "cars", [1, 11, 25], (98, 76, 22)),
    ],
)
def test_each_layout_gives_the_benchmarks_classes_in_its_order(write, name, first, counts):
    write()
    assert len(osr_bench.import_data("data")) == 1
    dataset, store = registry.datasets.load(f"ssb-{name}").cls(), DataStore()
    assert dataset.known(store).shape == (448, 448, 3)
    dataset.image_size = 4
    known = dataset.known(store)
    train, test = known.train.load(), known.test.load()
    assert (len(train.y), train.x[..., 1].max()) == (2 * counts[0], 0)
    assert test.x[np.argsort(test.y), 0, 0, 0].tolist()[:3] == first
    parts = test.x, *(dataset.unknown(level, store).load().x for level in ("easy", "hard"))
    assert tuple(map(len, parts)) == counts
    corners = np.concatenate(parts)[:, 0, 0]
    assert (sorted(corners[:, 0]), corners[:, 1].min()) == (list(range(sum(counts))), 200)


def test_an_archive_is_imported_and_runs_at_two_sizes_share_a_table(cells, run):
    write_aircraft()
    archive = shutil.make_archive("fgvc-aircraft-2013b", "gztar", "data")
    shutil.rmtree("data")
    osr_bench.import_data(archive)
    for side in (8, 12):
        run("mls", "ssb-aircraft", image_size=side)
    assert {(cell["method"], cell["metric"]) for cell in cells()} == {
        (f"mls (image_size={side})", metric) for side in (8, 12) for metric in ("auroc", "oscr")
    }
    assert len({cell["data"] for cell in cells()}) == 1


def test_a_copy_with_a_class_missing_is_refused(run):
    write_kaggle_cars()
    shutil.rmtree(next(Path("data/car_data/car_data/test").iterdir()))
    osr_bench.import_data("data")
    with pytest.raises(UsageError, match="195 classes"):
        run("mls", "ssb-cars")


@pytest.mark.real_data
@pytest.mark.skipif(not CUB_LISTS.is_dir(), reason="OSR_BENCH_TEST_DATA has no cub-lists")
def test_cubs_own_lists_give_the_published_counts():
    class Counting:
        def folder(self, source):
            return CUB_LISTS

        def images(self, root, files, labels, fit):
            return Part.of(np.array(files))

    known = ssb.SsbCub().known(Counting())
    assert (known.train.count, known.test.count) == (2997, 2884)
    assert known.classes[0] == "151.Black_capped_Vireo"
    sets = [ssb.SsbCub().unknown(name, Counting()) for name in ("easy", "hard")]
    assert [part.count for part in sets] == [915, 1995]
    for part in sets:
        assert part.class_names().tolist() == [Path(file).parent.name for file in part.load().x]
