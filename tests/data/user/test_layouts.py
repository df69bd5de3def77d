"""Every standard layout of the same images gives the same data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from osr_bench import UsageError

CLASSES = "cat", "dog", "fox"


@pytest.fixture
def split_pets(class_folders, classes_and_digests):
    """Write split folders. Return each image's path, class and split, and the expected data.

    The expected data is what `classes_and_digests` gives for the folders.
    """
    class_folders("pets/train", count=6)
    class_folders("pets/test", count=2, first=50)
    files = sorted(Path("pets").glob("*/*/*"))
    return [(file, file.parent.name, file.parts[1]) for file in files], classes_and_digests("pets")


def copy_to_flat_folder(listed, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, (file, label, part) in enumerate(listed, 1000):
        yield Path(shutil.copy(file, f"{folder}/{number}.png")), label, part


@pytest.mark.parametrize(
    ("top", "line"),
    [("", "{} {}\n"), ("My list\npath label\n", "{}\t{}\r\n\r\n"), ("\ufeff", '"{}", {}\n')],
)
def test_lines_of_path_and_label(classes_and_digests, open_user_data, split_pets, top, line):
    listed, expected = split_pets
    for name in ("train", "test"):
        rows = (line.format(f.relative_to("pets"), y) for f, y, part in listed if part == name)
        Path(f"{name}.txt").write_text(top + "".join(rows), encoding="utf-8", newline="")
    Path("set.toml").write_text('train = "train.txt"\ntest = "test.txt"\nimages = "pets"')
    assert classes_and_digests("set.toml") == expected
    with pytest.raises(UsageError, match=r"line \d: there is no image.*images = "):
        open_user_data("train.txt")


@pytest.mark.parametrize(
    ("line", "cause"),
    [("{} 3 0.5", "give one label"), ("{}", "give one label"), ("oops 3", "does not start with")],
)
def test_a_doubtful_line_is_refused(open_user_data, split_pets, line, cause):
    file = split_pets[0][0][0]
    Path("list.txt").write_text(f"{file} 3\n{line.format(file)}\n")
    with pytest.raises(UsageError, match=f"line 2.*{cause}"):
        open_user_data("list.txt")


def test_cubs_lists_give_its_official_split(classes_and_digests, split_pets):
    listed, expected = split_pets
    names = [f"{label}/{file.name}" for file, label, _ in listed]
    for name, (file, *_) in zip(names, listed, strict=True):
        Path("cub/CUB/images", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, f"cub/CUB/images/{name}")
    Path("cub/CUB/parts").mkdir()
    Path("cub/CUB/images.txt").write_text(
        "".join(f"{number} {n}\n" for number, n in enumerate(names))
    )
    marks = [f"{number} {int(part == 'train')}\n" for number, (*_, part) in enumerate(listed)]
    Path("cub/CUB/train_test_split.txt").write_text("".join(marks[::-1]))
    assert (
        classes_and_digests("cub")
        == classes_and_digests(shutil.make_archive("cub", "gztar", "cub"))
        == expected
    )


@pytest.mark.parametrize("metadata_in", ["root", "splits"])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_hugging_faces_image_folders(classes_and_digests, split_pets, metadata_in, kind):
    listed, expected = split_pets
    rows = {}
    for name in ("train", "test"):
        for file, label, _ in copy_to_flat_folder(
            (entry for entry in listed if entry[2] == name), f"hub/{name}"
        ):
            home = Path("hub") if metadata_in == "root" else file.parent
            rows.setdefault(home, []).append((file.relative_to(home).as_posix(), label))
    for home, pairs in rows.items():
        lines = ["file_name,label", *map(",".join, pairs)]
        if kind == "jsonl":
            lines = [json.dumps({"file_name": name, "label": label}) for name, label in pairs]
        (home / f"metadata.{kind}").write_text("\n".join(lines))
    assert classes_and_digests("hub") == expected


def test_a_table_of_ids_beside_its_folder(classes_and_digests, open_user_data, split_pets):
    listed, expected = split_pets
    rows = [
        f"{file.stem},{label},{part}" for file, label, part in copy_to_flat_folder(listed, "train")
    ]
    Path("train.csv").write_text("\n".join(["ImageId,Class,Split", *rows]))
    assert classes_and_digests("train.csv") == expected

    Path("train.csv").write_text("\n".join(["id,class,split,age", *(f"{r},3" for r in rows)]))
    with pytest.raises(UsageError, match="columns of numbers, and its 'id' names images"):
        open_user_data("train.csv")

    Path("train").rename("photos")
    Path("train.csv").write_text("\n".join(["Nr,Breed,Fold", *rows]))
    columns = '[Columns]\nPath = "Nr"\nlabel = "breed"\nsplit = "Fold"'
    Path("set.toml").write_text(f'known = "train.csv"\nimages = "photos"\n{columns}')
    assert classes_and_digests("set.toml") == expected
    shutil.copy("photos/1000.png", "photos/1000.jpg")
    with pytest.raises(UsageError, match="several images"):
        open_user_data("set.toml")


def test_arrays_of_images_under_kerass_and_medmnists_names(
    classes_and_digests, open_user_data, split_pets
):
    listed, (_, expected) = split_pets

    def arrays(x, y, change=lambda images: images, shape=-1):
        for name in ("train", "test"):
            files, labels = zip(*((f, y) for f, y, part in listed if part == name), strict=True)
            yield x.format(name), change(np.stack([Image.open(file) for file in files]))
            yield y.format(name), np.reshape(labels, shape)

    np.savez("keras.npz", **dict(arrays("x_{}", "y_{}", lambda x: x.transpose(0, 3, 1, 2) / 255)))
    np.savez_compressed("med.npz", **dict(arrays("{}_images", "{}_labels", shape=(-1, 1))))
    assert classes_and_digests("keras.npz")[1] == classes_and_digests("med.npz")[1] == expected
    np.savez("dark.npz", **dict(arrays("x_{}", "y_{}", lambda x: x / 65535)))
    with pytest.raises(UsageError, match="would be black"):
        open_user_data("dark.npz")


@pytest.fixture(scope="module")
def run_digests(records, run):
    def run_digests(dataset, results, **settings):
        run("softmax", dataset, results=results, **{"unknown": "fox"} | settings)
        (record,) = records(results)
        data = record.spec.dataset
        return data.classes, {"train": data.train, "test": data.test} | {
            f"unknown/{name}": cell.digest for name, cell in record.cells.items()
        }

    return run_digests


@pytest.mark.slow
def test_torch_data_sets(run_digests, run, split_pets):
    import torch
    from torch.utils.data import DataLoader, Subset, TensorDataset
    from torchvision import transforms
    from torchvision.datasets import ImageFolder

    def image_folders(transform=None, wrap=lambda dataset: dataset):
        return {name: wrap(ImageFolder(f"pets/{name}", transform)) for name in ("train", "test")}

    assert run_digests(image_folders(), "files") == split_pets[1]
    assert run_digests(image_folders(transforms.ToTensor()), "tensors") == split_pets[1]
    assert (
        run_digests(
            image_folders(wrap=lambda dataset: Subset(dataset, range(len(dataset)))), "pictures"
        )
        == split_pets[1]
    )
    vectors = TensorDataset(torch.arange(60.0).view(30, 2), torch.arange(30) % 3)
    assert run_digests(vectors, "vectors", unknown=2)[0] == ("0", "1")
    for dataset, cause in (
        (image_folders(transforms.RandomCrop(4)), "random transforms"),
        (
            image_folders(lambda image: transforms.ToTensor()(image) - 0.5),
            "before any normalisation",
        ),
        (image_folders(wrap=DataLoader), "Of a loader"),
    ):
        with pytest.raises(UsageError, match=cause):
            run("softmax", dataset, unknown="fox")


@pytest.mark.slow
def test_hugging_face_data_sets(
    classes_and_digests, run_digests, open_user_data, split_pets, monkeypatch
):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(Path("hf").absolute()))
    datasets = pytest.importorskip("datasets")
    listed, expected = split_pets

    def part(name):
        rows = [
            (str(file.absolute()), label)
            for file, label, split_name in listed
            if split_name == name
        ]
        kinds = {"img": datasets.Image(), "kind": datasets.ClassLabel(names=CLASSES[::-1])}
        columns = dict(zip(kinds, map(list, zip(*rows, strict=True)), strict=True))
        return datasets.Dataset.from_dict(columns, datasets.Features(kinds))

    loaded = datasets.DatasetDict({name: part(name) for name in ("train", "test")})
    assert run_digests(loaded, "object") == expected
    loaded.save_to_disk("saved")
    assert classes_and_digests("saved") == classes_and_digests("hf:./pets") == expected
    loaded.map(lambda row: {"coarse": 0}).cast_column(
        "coarse", datasets.ClassLabel(names=["pet"])
    ).save_to_disk("two")
    with pytest.raises(UsageError, match="2 columns of labels"):
        open_user_data("two")
    Path("set.toml").write_text('known = "two"\ncolumns.label = "kind"')
    assert classes_and_digests("set.toml") == expected


@pytest.mark.slow
def test_a_hugging_face_split_with_secret_labels_is_left_out(
    classes_and_digests, run, split_pets, capsys
):
    datasets = pytest.importorskip("datasets")
    listed, expected = split_pets

    def part(name, *, secret=False):
        rows = [
            {"image": str(file.absolute()), "label": -1 if secret else label}
            for file, label, split_name in listed
            if split_name == name
        ]
        kinds = {"image": datasets.Image(), "label": datasets.ClassLabel(names=list(CLASSES))}
        return datasets.Dataset.from_list(rows, datasets.Features(kinds))

    parts = {"train": part("train"), "validation": part("test"), "test": part("test", secret=True)}
    datasets.DatasetDict(parts).save_to_disk("saved")
    assert classes_and_digests("saved") == expected
    with pytest.raises(UsageError, match="has no labels"):
        run("mls", {"train": parts["train"], "test": parts["test"]}, unknown="fox")
    del parts["validation"]
    assert run("mls", datasets.DatasetDict(parts), unknown="fox").auroc.notna().all()
    assert "Left out, as every label is -1 or empty: test." in capsys.readouterr().err


def test_the_hub_is_not_asked_in_offline_mode(cli):
    done = cli("run", "--method", "mls", "--dataset", "hf:lab/pets", "--unknown", "fox", code=1)
    assert "downloads are off" in done.stderr


@pytest.mark.parametrize(
    "layout",
    [
        ("train", "test"),
        ("Training Set/cat", "Test Set/dog"),
        ("seg_train/cat", "seg_test/cat"),
        ("train2017", "val2017"),
        ("fold1/cat", "fold1/dog", "fold2/cat", "fold2/dog"),
    ],
)
def test_folders_that_are_splits_do_not_become_classes(
    classes_and_digests, open_user_data, picture, layout
):
    for label, folder in enumerate([*layout, "zebra"]):
        Path("data", folder).mkdir(parents=True)
        for index in range(4):
            picture(label, index).save(f"data/{folder}/{index}.png")
    with pytest.raises(UsageError, match="may not be classes"):
        open_user_data("data", ("zebra",))
    classes = sorted({folder.split("/")[0] for folder in layout})
    Path("set.toml").write_text(f'known = "data"\nclasses = {json.dumps(classes)}')
    assert sorted(classes_and_digests("set.toml", unknown=("zebra",))[0]) == classes


def test_trains_and_test_tubes_are_classes(class_folders, classes_and_digests):
    class_folders("things", ("bullet_train", "test tube", "train", "fox"))
    assert classes_and_digests("things")[0] == ("bullet_train", "test tube", "train")
