"""Street View House Numbers, as cropped digits."""

import io
from collections.abc import Mapping

import numpy as np

from osr_bench.dataset import Download, Samples, Source

_MIRRORS = (
    "https://cseweb.ucsd.edu/~weijian/static/datasets/svhn/",
    "http://ufldl.stanford.edu/housenumbers/",
)
_FILES = {
    "train_32x32.mat": (
        182040794,
        "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8",
    ),
    "test_32x32.mat": (
        64275384,
        "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b",
    ),
}


def decode(files: Mapping[str, bytes]) -> dict[str, Samples]:
    from scipy.io import loadmat

    by_lower_name = {name.lower(): content for name, content in files.items()}

    def read(name: str) -> Samples:
        content = loadmat(io.BytesIO(by_lower_name[name]))
        digits = content["y"].ravel().astype(np.int64) % 10  # the files call the digit 0 "10"
        return Samples(np.ascontiguousarray(content["X"].transpose(3, 0, 1, 2)), digits)

    return {part: read(f"{part}_32x32.mat") for part in ("train", "test")}


SVHN = Source(
    name="svhn",
    credit="Netzer et al.",
    licence="non-commercial use",
    downloads=Download.each(_MIRRORS, _FILES),
    members=r"(?:train|test)_32x32\.mat",
    decode=decode,
    counts={"train": 73_257, "test": 26_032},
    aliases=("svhn",),
)
