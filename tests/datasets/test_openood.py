"""OpenOOD's benchmarks run on made-up images in OpenOOD's layout."""

import io
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import osr_bench
from osr_bench import RunFailed, UsageError
from osr_bench.core import registry
from osr_bench.data.published.store import DataStore
from osr_bench.errors import Unavailable
from osr_bench_datasets import openood

CIFAR = "openood-cifar10"


@pytest.fixture(scope="module")
def write_image_list(picture):
    def write_image_list(benchmark, name, folder, labels, first, size=(32, 32)):
        kind = "classic" if folder == "texture" or benchmark.startswith("cifar") else "largescale"
        lines = []
        for index, label in enumerate(labels, first):
            place = (
                f"{folder}/{name[:3]}/{'abc'[label] if benchmark[0] == 'c' else 'all'}/{index}.png"
            )
            (path := Path(f"data/images_{kind}", place)).parent.mkdir(parents=True, exist_ok=True)
            picture(label if label >= 0 else first, index, 32).resize(size).save(path)
            lines.append(f"{place} {label}\n")
        (path := Path(f"data/benchmark_imglist/{benchmark}/{name}.txt")).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text("".join(lines))

    return write_image_list


@pytest.fixture
def openood_folder(write_image_list):
    for name, count, first in (("train", 12, 0), ("val", 3, 100), ("test", 4, 200)):
        write_image_list("cifar10", f"{name}_cifar10", "cifar10", [0, 1] * count, first)
    for first, name in enumerate(openood.OpenOodCifar10.unknown_sets, 3):
        write_image_list("cifar10", f"test_{name}", name, [-1] * 5, 100 * first)
    write_image_list("cifar10", "val_tin", "tin", [-1] * 4, 900)
    write_image_list("cifar10", "test_cifar10c", "cifar10c", [0, 1, 1], 2000)
    return Path("data")


@pytest.fixture(scope="module")
def on_checkpoint(network_reference, run, save_checkpoint, trained_network):
    def on_checkpoint(method="mls", **settings):
        return run(
            method,
            CIFAR,
            backbone=network_reference("Small"),
            checkpoint=save_checkpoint(trained_network()),
            **settings,
        )

    return on_checkpoint


def test_a_folder_is_read_in_place_and_its_groups_get_their_means(
    cells, on_checkpoint, records, openood_folder, cli
):
    shutil.move("data/images_classic/svhn", "svhn")
    assert len(osr_bench.import_data(openood_folder)) == 8
    assert {path.name for path in Path("store").glob("*/*")} == {"link.json"}
    on_checkpoint()
    (record,) = records()
    assert record.spec.dataset.classes == ("a", "b")
    assert record.spec.recipe.mean == (0.4914, 0.4822, 0.4465)
    means = {(cell["metric"], cell["unknown"]): cell["mean"] for cell in cells()}
    assert {metric for metric, _ in means} == {"auroc", "fpr95_unknown_positive"}
    assert means["auroc", "near"] == (means["auroc", "cifar100"] + means["auroc", "tin"]) / 2
    assert means["auroc", "far"] is None

    shutil.move("svhn", "data/images_classic/svhn")
    osr_bench.import_data(openood_folder)
    on_checkpoint(unknown="far")
    far = [cell["mean"] for cell in cells(metric="auroc", unknown="far")]
    assert far[4] == pytest.approx(np.mean(far[:4]))
    lines = cli("table", "--published", "--metric", "auroc").stdout.splitlines()
    assert lines[1].split()[:5] == ["method", "cifar100", "tin", "near", "mnist"]
    assert f"{100 * far[4]:.2f}" in lines[3]
    assert any(line.split()[:3] == ["MLS,", "ResNet18", "87.52"] for line in lines)
    osr_bench.leaderboard("site")
    assert "MLS, ResNet18" in next(Path("site/tables").iterdir()).read_text(encoding="utf-8")


def test_the_validation_outliers_serve_their_rule_alone(
    cells, on_checkpoint, records, run, openood_folder, cli
):
    osr_bench.import_data(openood_folder)
    grid = {"knn.k": [1, 20]}
    with pytest.raises(UsageError, match="val_tin"):
        on_checkpoint("knn", unknown="val_tin")
    on_checkpoint("knn", set=grid, select="outliers", unknown="tin")
    judged = cells(dataset=f"{CIFAR}~outliers", metric="auroc")
    assert {cell["unknown"] for cell in judged} == {"val_tin"}
    for record in records():
        if record.spec.dataset.holdout_of:
            assert record.spec.dataset.test == record.spec.dataset.validation
    best = max(judged, key=lambda cell: cell["mean"])["method"]
    assert f"outliers: {best}" in {cell["method"] for cell in cells(select="outliers")}
    assert "has seen real unknowns" in cli("table", "--select", "outliers").stdout
    assert not any(osr_bench.verify().values())
    with pytest.raises(UsageError, match="no outlier validation set"):
        run("knn", set=grid, select="outliers")


def test_only_a_run_that_reads_the_training_images_needs_them(
    cells, on_checkpoint, run, openood_folder
):
    osr_bench.import_data(openood_folder)
    run("mls", CIFAR, unknown="tin")
    shutil.rmtree("data/images_classic/cifar10/tra")
    on_checkpoint(unknown="tin")
    with pytest.raises(RunFailed):
        on_checkpoint("knn", unknown="tin")
    Path("data/benchmark_imglist/cifar10/train_cifar10.txt").unlink()
    on_checkpoint("energy", unknown="tin")
    assert len({cell["data"] for cell in cells()}) == 1
    next(Path("data/images_classic/tin/tes").rglob("*.png")).unlink()
    assert on_checkpoint("softmax", unknown="tin").reason[0] == "no data: images are missing"


def test_a_replaced_training_image_makes_a_new_network_in_another_row(
    cached_networks, cells, picture, run, openood_folder
):
    osr_bench.import_data(openood_folder)
    first = run("mls", CIFAR, unknown="tin")
    picture(1, 999, 32).save("data/images_classic/cifar10/tra/a/0.png")
    assert run("mls", CIFAR, unknown="tin").key[0] != first.key[0]
    assert len(cached_networks()) == 2
    tin_cells = [cell for cell in cells(metric="auroc") if cell["unknown"] == "tin"]
    assert [(cell["n"], cell["method"][:18]) for cell in tin_cells] == [
        (1, "mls [training data")
    ] * 2


@pytest.mark.parametrize("name", ["imagenet", "imagenet200"])
def test_photographs_are_cut_as_torchvision_cuts_them(picture, write_image_list, name):
    from torchvision import transforms

    for part, first in (("val", 0), ("test", 10)):
        write_image_list(name, f"{part}_{name}", "imagenet_1k", [0, 1], first, (301, 400))
    write_image_list(name, "test_textures", "texture", [-1], 20)
    (path,) = Path("data/images_classic").rglob("*.png")
    # OpenOOD ignores an image's EXIF rotation, and reads an image that is cut short.
    (exif := Image.Exif())[0x0112] = 6
    picture(0, 0, 300).crop((0, 0, 300, 270)).save(file := io.BytesIO(), "JPEG", exif=exif)
    path.write_bytes(file.getvalue()[:-2])
    osr_bench.import_data("data")
    dataset = registry.datasets.load(f"openood-{name}").cls()
    known = dataset.known(DataStore())
    cut = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    first = Image.open("data/images_largescale/imagenet_1k/tes/all/10.png")
    assert known.classes == ("0", "1")
    np.testing.assert_array_equal(known.test.load().x[0], cut(first))
    texture = dataset.unknown("textures", DataStore()).load().x[0]
    np.testing.assert_array_equal(texture[:200], np.asarray(cut(Image.open(file)))[:200])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("/etc/a.png 0", "line 1: give a relative path"),
        ("cifar10/../a.png 0", "line 1: give a relative path"),
        ("cifar10/tes/a/200.png 0", "both the validation and the test list"),
    ],
)
def test_a_wrong_list_is_refused(run, openood_folder, line, cause):
    Path("data/benchmark_imglist/cifar10/val_cifar10.txt").write_text(line)
    osr_bench.import_data(openood_folder)
    with pytest.raises(UsageError, match=cause):
        run("mls", CIFAR)


def test_a_folder_that_has_moved_is_reported(run, openood_folder, cli):
    osr_bench.import_data(openood_folder)
    openood_folder.rename("moved")
    assert "is gone" in cli("data", "verify", code=1).stderr
    with pytest.raises(Unavailable, match="not where it was imported"):
        run("mls", CIFAR)


def test_fetch_unpacks_each_archive_from_a_mirror(on_checkpoint, openood_folder, monkeypatch):
    sources = openood.OpenOodCifar10.sources
    for source in sources:
        stem = f"mirror/{source.name}/{source.downloads[0].name.removesuffix('.zip')}"
        inside = None if source.into else source.endings[0]
        shutil.make_archive(stem, "zip", openood_folder / source.into, inside)
    # Nothing but our own server may be asked.
    bare = [type(s)(**vars(s) | {"downloads": _without_addresses(s)}) for s in sources]
    monkeypatch.setattr("osr_bench.data.published.catalogue.named", lambda name: bare)
    handler = partial(SimpleHTTPRequestHandler, directory="mirror")
    with monkeypatch.context() as patch, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        patch.setenv("OSR_BENCH_MIRRORS", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.delenv("OSR_BENCH_OFFLINE")
        Path("mirror/openood.svhn/svhn.zip").write_bytes(b"PK, but cut short")
        with pytest.raises(Unavailable, match=r"Cannot read the archive .*svhn\.zip"):
            osr_bench.fetch_data(CIFAR)
        server.shutdown()
    shutil.rmtree(openood_folder)
    shutil.move("store", "moved")
    monkeypatch.setenv("OSR_BENCH_DATA", "moved")
    assert set(on_checkpoint().query("auroc.isna()").unknown) == {"svhn"}


def _without_addresses(source):
    return tuple(
        type(download)(download.name, (), download.checksum) for download in source.downloads
    )


def test_the_full_spectrum_takes_openoods_own_list(on_checkpoint, records, openood_folder):
    osr_bench.import_data(openood_folder)
    on_checkpoint(full_spectrum=True)
    (record,) = records()
    assert record.spec.dataset.full_spectrum == ("cifar10c",)
    assert record.shifted["cifar10c"].count == 3
    known_counts = [sum(row) for row in record.cells["tin"].decisions["native"].confusion[:2]]
    assert known_counts == [4 + 1, 4 + 2]


def test_imagenet_c_is_not_cut_again(write_image_list):
    for name in ("c", "r"):
        write_image_list(
            "imagenet200", f"test_imagenet200_{name}", f"imagenet_{name}", [0], 0, (224, 224)
        )
    osr_bench.import_data("data")
    benchmark, store = openood.OpenOodImageNet200(), DataStore(offline=True)
    c, r = (benchmark.shifted(f"imagenet_{name}", store).rows()[:1][0] for name in "cr")
    (file,) = Path("data/images_largescale/imagenet_c").rglob("*.png")
    assert np.array_equal(c, Image.open(file)) and not np.array_equal(c, r)
