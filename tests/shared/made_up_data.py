"""These fixtures make up small data sets, as files and as arrays, and open them."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from osr_bench.data.spec import DataRequest
from osr_bench.data.user.dataset import UserDataset
from osr_bench.recipe import Recipe


@pytest.fixture(scope="session")
def picture():
    """`picture(label, index)` returns an RGB image in the class's colour, with its own noise."""

    def picture(label, index, side=12):
        colour = np.random.RandomState(label).randint(30, 226, 3)
        noise = np.random.RandomState([label, index]).randint(-30, 30, (side, side, 3))
        return Image.fromarray((colour + noise).astype(np.uint8))

    return picture


@pytest.fixture(scope="session")
def class_folders(picture):
    """`class_folders(root)` writes a folder of images for each class, and returns the root."""

    def class_folders(root, classes=("cat", "dog", "fox"), count=10, first=0):
        for label, name in enumerate(classes):
            (Path(root) / name).mkdir(parents=True, exist_ok=True)
            for index in range(first, first + count):
                picture(label, index).save(Path(root) / name / f"{index}.png")
        return Path(root)

    return class_folders


@pytest.fixture(scope="session")
def described_dataset():
    """`described_dataset(**sets)` writes a data set of two classes, and returns its TOML file.

    Each keyword names an unknown set, and its value is the centre of that set's vectors.
    """

    def described_dataset(**sets):
        random, y = np.random.RandomState(0), np.arange(200) % 2
        x = random.normal(size=(200, 3)) + 4 * y[:, None]
        np.savez("known.npz", x_train=x[:160], y_train=y[:160], x_test=x[160:], y_test=y[160:])
        for centre in sets.values():
            np.save(f"{centre}.npy", np.random.RandomState(1).normal(centre, size=(30, 3)))
        listed = "".join(f"{name} = '{centre}.npy'\n" for name, centre in sets.items())
        Path("own.toml").write_text(f"known = 'known.npz'\n[unknown]\n{listed}")
        return "own.toml"

    return described_dataset


@pytest.fixture(scope="session")
def late_dataset_code():
    """Return the code of a data set whose set `late` is missing until the file `arrived` exists."""
    return """
from pathlib import Path
import numpy as np
from osr_bench.dataset import Dataset, Known, Part
from osr_bench.errors import Unavailable

def part(seed, labelled=True):
    y = np.arange(200) % 2
    x = np.random.RandomState(seed).normal(size=(200, 4)) + 3 * y[:, None]
    return Part.of(x.astype(np.float32), y if labelled else None)

class Late(Dataset):
    unknown_sets = ("early", "late")
    def known(self, store):
        return Known(("a", "b"), (4,), part(0), part(1))
    def unknown(self, name, store):
        if name == "late" and not Path("arrived").exists():
            raise Unavailable("It is in the post.", "in the post")
        return part(len(name), False)
"""


@pytest.fixture(scope="session")
def png():
    """`png(array)` returns the bytes of a PNG file that holds the array."""

    def png(array):
        Image.fromarray(array).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    return png


@pytest.fixture(scope="session")
def write_file():
    """`write_file(path, content)` writes bytes to a file, and makes the folders above it."""

    def write_file(path, content):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)

    return write_file


@pytest.fixture(scope="session")
def open_user_data():
    """`open_user_data(path)` returns a `UserDataset`. It holds out the class fox by default."""

    def open_user_data(path, unknown=("fox",), size=None, **more):
        request = DataRequest(reference=str(path), unknown_classes=unknown, image_size=size, **more)
        return UserDataset(request, Path("cache").absolute())

    return open_user_data


@pytest.fixture(scope="session")
def classes_and_digests(open_user_data):
    """`classes_and_digests(path)` returns a data set's known classes and its parts' digests."""

    def classes_and_digests(path, **options):
        data = open_user_data(path, **options)
        return data.known(None).classes, {name: part.digest for name, part in data.parts.items()}

    return classes_and_digests


@pytest.fixture(scope="session")
def small_recipes():
    """Return a recipe for each optimiser, under the optimiser's name."""
    return {
        "muon": Recipe(network="airnet", optimizer="muon", lr=0.05, shift=1, flip=True),
        "adamw": Recipe(network="convnet"),
        "sgd": Recipe(network="resnet18", optimizer="sgd", lr=0.02),
    }


@pytest.fixture(scope="session")
def training_images(picture):
    """Return 96 RGB images of 16×16 pixels. Image i is of class i % 3."""
    return np.stack([picture(label, index, 16) for index, label in enumerate(np.arange(96) % 3)])
