"""Read each image's file, class and official split for CUB, FGVC-Aircraft and Stanford Cars."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from osr_bench.dataset import Download, Folder
from osr_bench.errors import UsageError
from osr_bench.images import is_image

CUB = Folder(
    "cub",
    "Wah et al.",
    "research use",
    (
        Download(
            "CUB_200_2011.tgz",
            ("https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",),
            "md5:97eceeb196236b17998738112f37df78",
        ),
    ),
    ("CUB_200_2011",),
    holds="image_class_labels.txt",
)
_AIRCRAFT = "fgvc-aircraft-2013b"
AIRCRAFT = Folder(
    "fgvc-aircraft",
    "Maji et al.",
    "research use",
    (
        Download(
            f"{_AIRCRAFT}.tar.gz",
            (f"https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/archives/{_AIRCRAFT}.tar.gz",),
            "",
        ),
    ),
    (f"{_AIRCRAFT}/data",),
    holds="images_variant_test.txt",
)
CARS = Folder(
    "stanford-cars",
    "Krause et al.",
    "research use",
    (),
    ("car_data", "stanford_cars"),
    holds="*test",
)


@dataclass(frozen=True)
class Release:
    """The content of a published folder.

    Attributes:
        classes: The names of the classes, in the order of their indices.
        train: The path within the folder, and the class index, of each training image.
        test: The path and the class index of each test image.
    """

    classes: Sequence[str]
    train: Sequence[tuple[str, int]]
    test: Sequence[tuple[str, int]]


def _pairs(path: Path) -> dict[str, str]:
    """Read a text file in which each line holds an id and a value."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        return dict(line.strip().split(maxsplit=1) for line in lines if line.strip())
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path} as lines of an id and a value: {error}") from None


def read_cub(root: Path) -> Release:
    """Read the lists of CUB-200-2011, which number the classes from 1."""
    files = _pairs(root / "images.txt")
    labels = _pairs(root / "image_class_labels.txt")
    splits = _pairs(root / "train_test_split.txt")
    names = _pairs(root / "classes.txt")

    def images_marked(mark: str) -> list[tuple[str, int]]:
        return [
            (f"images/{file}", int(labels[image]) - 1)
            for image, file in files.items()
            if splits[image] == mark
        ]

    try:
        train, test = images_marked("1"), images_marked("0")
        return Release([names[str(index + 1)] for index in range(len(names))], train, test)
    except (KeyError, ValueError) as error:
        raise UsageError(f"The lists in {root} do not agree with each other: {error}") from None


def read_aircraft(root: Path) -> Release:
    """Read the lists of FGVC-Aircraft.

    The classes are numbered by their sorted names, and not in the order of `variants.txt`.
    """
    parts = [_pairs(root / f"images_variant_{split}.txt") for split in ("trainval", "test")]
    classes = sorted({name for part in parts for name in part.values()})
    train, test = (
        [(f"images/{image}.jpg", classes.index(name)) for image, name in part.items()]
        for part in parts
    )
    return Release(classes, train, test)


def read_cars(root: Path, classes: Sequence[str]) -> Release:
    """Read Stanford Cars in torchvision's layout, or in Kaggle's folders of classes.

    `classes` gives the official order of the classes, which is not the sorted order of the folders.
    """
    if (root / "devkit").is_dir():
        train = _annotated(root, "devkit/cars_train_annos.mat", "cars_train")
        test = _annotated(root, "cars_test_annos_withlabels.mat", "cars_test")
    else:
        train, test = (sorted(_in_folders(root, split, classes)) for split in ("train", "test"))
    return Release(classes, train, test)


def _annotated(root: Path, name: str, folder: str) -> list[tuple[str, int]]:
    """Return the path and the class index of each image that a MATLAB file annotates."""
    from scipy.io import loadmat

    try:
        rows = loadmat(root / name, squeeze_me=True)["annotations"]
        return [(f"{folder}/{row['fname']}", int(row["class"]) - 1) for row in rows]
    except Exception as error:
        raise UsageError(f"Cannot read the annotations {root / name}: {error}") from None


def _in_folders(root: Path, split: str, classes: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yield the path and the class index of each image in a split's folders of classes."""

    def letters(name: str) -> str:
        return re.sub(r"[^a-z0-9]", "", name.lower())  # a folder cannot be called "Ram C/V"

    index = {letters(name): position for position, name in enumerate(classes)}
    for file in (root / split).glob("[!.]*/[!.]*"):
        if is_image(file.name):
            if (label := index.get(letters(file.parent.name))) is None:
                raise UsageError(f"{file.parent} is no class of Stanford Cars.")
            yield file.relative_to(root).as_posix(), label
