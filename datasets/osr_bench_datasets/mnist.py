"""MNIST against Omniglot, MNIST-Noise and Noise, as in Fang et al. (2021)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from osr_bench.dataset import Array, Dataset, Download, Known, Part, Samples, Source, Store
from osr_bench_datasets import idx
from osr_bench_datasets.fashion_mnist import FASHION_MNIST, GARMENTS
from osr_bench_datasets.idx import SHAPE

_MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
_FILES = {
    "train-images-idx3-ubyte.gz": (
        9912422,
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    ),
    "train-labels-idx1-ubyte.gz": (
        28881,
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    ),
    "t10k-images-idx3-ubyte.gz": (
        1648877,
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    ),
    "t10k-labels-idx1-ubyte.gz": (
        4542,
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
}


def decode_omniglot(files: Mapping[str, bytes]) -> dict[str, Samples]:
    """Decode Omniglot's letters to look like MNIST's digits: 28×28, and white on black."""
    from PIL import Image

    from osr_bench.images import read_image

    small = [
        read_image(files[name], name).convert("L").resize(SHAPE[:2], Image.Resampling.NEAREST)
        for name in sorted(files)
    ]
    return {"images": Samples(255 - np.stack([np.asarray(image) for image in small])[..., None])}


MNIST = Source(
    name="mnist",
    credit="LeCun, Cortes and Burges",
    licence="CC BY-SA 3.0",
    downloads=Download.each(_MIRRORS, _FILES),
    members=idx.MEMBERS,
    decode=idx.decode,
    counts={"train": 60_000, "test": 10_000},
    digests={"train": "b6d1df86f2cb7fb1e8203672", "test": "4df9330e003267b82f5e4765"},
    exact=True,  # Fashion-MNIST and others use the same file names
    aliases=("mnist",),
)
OMNIGLOT = Source(
    name="omniglot",
    credit="Lake, Salakhutdinov and Tenenbaum",
    licence="MIT",
    downloads=(
        Download(
            "images_evaluation.zip",
            (
                "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/images_evaluation.zip",
                "https://github.com/brendenlake/omniglot/raw/master/python/images_evaluation.zip",
            ),
            "sha256:1f61a8f3366785b057fc117d9228e78a16e3d976c8953b2a10fcc74cf0609cee",
            6462886,
        ),
    ),
    members=r"images_evaluation/[^/]+/character\d+/[^/]+\.png",
    decode=decode_omniglot,
    counts={"images": 13_180},
    digests={"images": "2138dd3792dbdd53e1affb73"},
    preprocessing="nearest-neighbour resize to 28, inverted",
)


def _draw(samples: Samples) -> Samples:
    """Return a fixed draw of 10,000 samples, in their original order."""
    chosen = np.random.RandomState(0).permutation(len(samples.x))[:10_000]
    return Samples(samples.x[np.sort(chosen)])


def _noise(samples: Samples, seed: int) -> Array:
    return np.random.RandomState(seed).randint(0, 256, samples.x.shape, np.uint8)


class Mnist(Dataset):
    """Handwritten digits against Omniglot, MNIST-Noise and Noise."""

    sources = (MNIST, OMNIGLOT, FASHION_MNIST)
    unknown_sets = ("omniglot", "mnist-noise", "noise")
    drawn_from: ClassVar[Mapping[str, str]] = {"omniglot-white": "omniglot"}
    extra_unknown_sets = ("fashion-mnist", "omniglot-white")
    about: ClassVar[Mapping[str, str]] = {
        "omniglot": "Handwritten letters of other alphabets, inverted to be white on black.",
        "mnist-noise": "The test digits on a background of uniform noise.",
        "noise": "Uniform noise.",
        "fashion-mnist": "Fashion-MNIST's test set: grey photographs of clothes.",
        "omniglot-white": "The images of omniglot again, black on white, which gives them away.",
    }

    def known(self, store: Store) -> Known:
        parts = store.get(MNIST)
        return Known(tuple("0123456789"), SHAPE, parts["train"], parts["test"])

    def unknown(self, name: str, store: Store) -> Part:
        if name == "fashion-mnist":
            return store.get(FASHION_MNIST)["test"].named(GARMENTS)
        if name.startswith("omniglot"):
            drawn = store.get(OMNIGLOT)["images"].derive("10,000 drawn", _draw, 10_000)
            if name == "omniglot":
                return drawn
            # These images are black on white, as in CGDL's released code.
            return drawn.derive("inverted back", lambda samples: Samples(255 - samples.x))
        test = store.get(MNIST)["test"]
        if name == "noise":
            return test.derive("uniform noise", lambda samples: Samples(_noise(samples, 1)))
        return test.derive(
            "zero pixels replaced by uniform noise",
            lambda samples: Samples(np.where(samples.x == 0, _noise(samples, 2), samples.x)),
        )
